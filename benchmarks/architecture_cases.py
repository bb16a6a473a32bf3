"""Tiny configurations from MONAI, timm and transformers. Each function gives a module and its inputs."""

import sys
from functools import partial
from types import ModuleType

import torch

# timm uses none of torchvision's compiled operators, which do not load beside PyTorch's build for the CPU alone.
sys.modules["torchvision._meta_registrations"] = ModuleType("unused")


def monai(kind, shape, *arguments, **settings):
    from monai.networks import nets

    return getattr(nets, kind)(*arguments, **settings), (torch.randn(shape),)


def timm(kind, size=32, **settings):
    import timm

    return timm.create_model(kind, num_classes=5, **settings), (torch.randn(2, 3, size, size),)


def timm_of(module, kind, size=32, **settings):
    """For those whose depth only the class itself takes."""
    import timm.models

    return getattr(getattr(timm.models, module), kind)(num_classes=5, **settings), (torch.randn(2, 3, size, size),)


class Text(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, input_ids, attention_mask):
        decoded = {"decoder_input_ids": input_ids[:, :5]} if self.model.config.is_encoder_decoder else {}
        return self.model(input_ids=input_ids, attention_mask=attention_mask, **decoded)[0]


class Signal(Text):
    def forward(self, x):
        return self.model(x)[0]


def transformer(kind, shape=None, **settings):
    import transformers

    transformers.logging.set_verbosity_error()
    model = getattr(transformers, kind)
    model = model(model.config_class(**{"use_cache": False, **settings}))
    if shape:
        return Signal(model), (torch.randn(shape),)
    mask = (torch.arange(7) < torch.tensor([[7], [5]])).long()
    return Text(model), (torch.randint(3, 40, (2, 7)) * mask, mask)


VOLUME, PLANE = (2, 1, 16, 16, 16), (2, 1, 32, 32)
WIDTHS = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 1, "num_attention_heads": 4}
TEXT = WIDTHS | {"vocab_size": 40, "max_position_embeddings": 32, "pad_token_id": 0}
GROUPED = TEXT | {"num_key_value_heads": 2, "head_dim": 4}
VIT = {"img_size": 32, "patch_size": 8, "embed_dim": 16, "depth": 1, "num_heads": 2}

ARCHITECTURES = {
    "monai-unet": partial(monai, "UNet", VOLUME, 3, 1, 2, (4, 8, 8), (2, 2), num_res_units=1),
    "monai-basic-unet": partial(monai, "BasicUNet", (2, 1, 34, 32), 2, 1, 2, (4, 4, 4, 8, 8, 4)),
    "monai-dynunet": partial(monai, "DynUNet", VOLUME, 3, 1, 2, [3] * 3, [1, 2, 2], [2, 2], [4, 8, 8], res_block=True),
    "monai-segresnet": partial(monai, "SegResNet", VOLUME, 3, 8, 1, 2, blocks_down=(1, 1), blocks_up=(1,)),
    "monai-segresnet-ds": partial(monai, "SegResNetDS", VOLUME, 3, 4, 1, 2, blocks_down=(1, 1)),
    "monai-attention-unet": partial(monai, "AttentionUnet", PLANE, 2, 1, 2, (4, 8, 8), (2, 2)),
    "monai-vnet": partial(monai, "VNet", (2, 1, 16, 16), 2, 1, 2),
    "monai-densenet": partial(monai, "DenseNet", VOLUME, 3, 1, 3, 4, 4, (1, 1)),
    "monai-resnet": partial(monai, "ResNet", VOLUME, "basic", [1] * 4, [4, 4, 8, 8], 3, 1, num_classes=3),
    "monai-autoencoder": partial(monai, "AutoEncoder", PLANE, 2, 1, 1, (4, 8), (2, 2)),
    "monai-regressor": partial(monai, "Regressor", PLANE, (1, 32, 32), (3,), (4, 8), (2, 2)),
    "monai-vit": partial(monai, "ViT", VOLUME, 1, 16, 8, 12, 16, 1, 2, classification=True),
    "monai-swin-unetr": partial(
        monai, "SwinUNETR", (1, 1, 64, 64), 1, 2, depths=(2, 1, 1, 1), feature_size=12, spatial_dims=2
    ),
    "timm-resnet": partial(timm, "test_resnet"),
    "timm-efficientnet": partial(timm, "test_efficientnet"),
    "timm-efficientnet-evos": partial(timm, "test_efficientnet_evos"),
    "timm-byobnet": partial(timm, "test_byobnet"),
    "timm-nfnet": partial(timm, "test_nfnet"),
    "timm-convnext": partial(timm, "test_convnext"),
    "timm-mambaout": partial(timm, "test_mambaout"),
    "timm-lcnet": partial(timm, "lcnet_035", pad_type="same"),
    "timm-vit": partial(timm_of, "vision_transformer", "VisionTransformer", **VIT),
    "timm-beit": partial(timm_of, "beit", "Beit", **VIT, use_rel_pos_bias=True, init_values=0.5),
    "timm-eva": partial(timm_of, "eva", "Eva", **VIT, use_rot_pos_emb=True, swiglu_mlp=True),
    "timm-xcit": partial(timm_of, "xcit", "Xcit", **VIT, cls_attn_layers=1),
    "timm-mixer": partial(timm_of, "mlp_mixer", "MlpMixer", img_size=32, patch_size=8, num_blocks=1, embed_dim=16),
    "timm-swin": partial(
        timm_of,
        "swin_transformer",
        "SwinTransformer",
        img_size=32,
        embed_dim=8,
        depths=(2, 1),
        num_heads=(2, 2),
        window_size=4,
    ),
    "transformers-bert": partial(transformer, "BertForMaskedLM", **TEXT),
    "transformers-roberta": partial(transformer, "RobertaModel", **TEXT),
    "transformers-deberta": partial(
        transformer, "DebertaV2Model", **TEXT, relative_attention=True, pos_att_type=["p2c", "c2p"], position_buckets=4
    ),
    "transformers-gpt2": partial(
        transformer, "GPT2LMHeadModel", vocab_size=40, n_positions=16, n_embd=16, n_layer=1, n_head=2
    ),
    "transformers-llama": partial(transformer, "LlamaForCausalLM", **GROUPED),
    "transformers-qwen3": partial(transformer, "Qwen3ForCausalLM", **GROUPED, tie_word_embeddings=True),
    "transformers-gemma2": partial(transformer, "Gemma2ForCausalLM", **GROUPED, sliding_window=4),
    "transformers-t5": partial(
        transformer, "T5Model", vocab_size=40, d_model=16, d_kv=4, d_ff=24, num_layers=1, num_heads=2
    ),
    "transformers-vit": partial(transformer, "ViTModel", (2, 3, 16, 16), **WIDTHS, image_size=16, patch_size=8),
    "transformers-dinov2": partial(transformer, "Dinov2Model", (2, 3, 24, 24), **WIDTHS, image_size=16, patch_size=8),
    "transformers-wav2vec2": partial(
        transformer,
        "Wav2Vec2Model",
        (2, 200),
        **WIDTHS,
        conv_dim=(8, 8),
        conv_stride=(4, 2),
        conv_kernel=(8, 3),
        num_conv_pos_embeddings=8,
        num_conv_pos_embedding_groups=2,
    ),
}

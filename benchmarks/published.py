"""Published architectures, built by their own libraries, with random weights."""

import transformers as hf
from monai.networks import nets
from torch import nn
from workloads import Workload


class FirstOutput(nn.Module):
    def __init__(self, inner, argument):
        super().__init__()
        self.inner, self.argument = inner, argument

    def forward(self, x):
        return self.inner(**{self.argument: x}).last_hidden_state


def scan(kind, side, *arguments, **options):
    return Workload(lambda: kind(*arguments, **options), (1, 1, side, side, side), published=True)


def encoder(config, shape=(1, 3, 224, 224), argument="pixel_values"):
    return Workload(lambda: FirstOutput(hf.AutoModel.from_config(config), argument), shape, published=True)


VOLUMES = {
    "SegResNet": scan(nets.SegResNet, 64, init_filters=32, out_channels=14),
    "MONAI U-Net": scan(nets.UNet, 96, 3, 1, 2, [16, 32, 64, 128, 256], [2] * 4, num_res_units=2, norm="batch"),
    "SwinUNETR": scan(nets.SwinUNETR, 64, 1, 14, feature_size=24),
    "MedNeXt": scan(nets.MedNeXt, 48, out_channels=3, kernel_size=3, use_residual_connection=True),
    "DenseNet-121": scan(nets.DenseNet121, 64, 3, 1, 2),
    "UNETR": scan(nets.UNETR, 64, 1, 3, (64, 64, 64), hidden_size=384, mlp_dim=1536, num_heads=6),
}
OTHERS = {
    "ResNet-50": encoder(hf.ResNetConfig()),
    "MobileNetV2": encoder(hf.MobileNetV2Config(tf_padding=False)),
    "ConvNeXt-T": encoder(hf.ConvNextConfig(layer_scale_init_value=0.5)),
    "ViT-S": encoder(hf.ViTConfig(hidden_size=384, intermediate_size=1536, num_attention_heads=6)),
    "Swin-T": encoder(hf.SwinConfig()),
    "MiniLM, 4×128 tokens": encoder(
        hf.BertConfig(vocab_size=8, hidden_size=384, intermediate_size=1536, num_hidden_layers=6),
        (4, 128, 384),
        "inputs_embeds",
    ),
}

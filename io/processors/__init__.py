"""What turns text, photos and sound into a model's inputs, and its outputs into words.

Each is JSON data under a topic of the model's settings. So any format can give it, and a project keeps it.

| Module | Job |
|---|---|
| `classes` | the names of the classes, and files of them |
| `tokenizer` | text to tokens and back |
| `voice` | a Piper voice's phonemes and rate |
| `preprocessor` | Hugging Face's configuration for photos and sound, and the sampling rate |
"""

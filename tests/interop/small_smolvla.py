"""Run in LeRobot's environment: writes a SmolVLA base model with a tiny random backbone of its own.

Like lerobot/smolvla_base, it lists camera1 to camera3 at 256x256.
"""

import sys
from pathlib import Path

import tokenizers
import torch
import transformers
from lerobot.configs import FeatureType, PolicyFeature
from lerobot.policies import make_pre_post_processors
from lerobot.policies.smolvla.configuration_smolvla import SmolVLAConfig
from lerobot.policies.smolvla.modeling_smolvla import SmolVLAPolicy

MARKS = {
    "image_token": "<image>",
    "fake_image_token": "<fake_token_around_image>",
    "global_image_token": "<global-img>",
}
WORDS = ["<pad>", "<unk>", *MARKS.values(), "pick", "push", "the", "tape"]
LAYERS = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}


def write_backbone(folder):
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({w: n for n, w in enumerate(WORDS)}, "<unk>"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, pad_token="<pad>", unk_token="<unk>", extra_special_tokens=MARKS
    )
    pictures, videos = transformers.SmolVLMImageProcessor(), transformers.SmolVLMVideoProcessor()
    transformers.SmolVLMProcessor(pictures, tokenizer, videos).save_pretrained(folder)
    text = {"model_type": "llama", "vocab_size": len(WORDS), "pad_token_id": 0, "num_key_value_heads": 2}
    transformers.SmolVLMConfig(
        text_config=LAYERS | text, vision_config=LAYERS | {"image_size": 64, "patch_size": 16}, pad_token_id=0
    ).save_pretrained(folder)


def write_base(folder, backbone):
    cameras = {
        f"observation.images.camera{n}": PolicyFeature(FeatureType.VISUAL, (3, 256, 256)) for n in "123"
    }
    config = SmolVLAConfig(
        input_features={"observation.state": PolicyFeature(FeatureType.STATE, (6,)), **cameras},
        output_features={"action": PolicyFeature(FeatureType.ACTION, (6,))},
        vlm_model_name=str(backbone),
        resize_imgs_with_padding=(64, 64),
        num_vlm_layers=2,
        num_steps=4,
        device="cpu",
    )
    torch.manual_seed(0)
    for part in (SmolVLAPolicy(config), *make_pre_post_processors(config)):
        part.save_pretrained(folder)


if __name__ == "__main__":
    root = Path(sys.argv[1]).absolute()
    write_backbone(root / "backbone")
    write_base(root / "base", root / "backbone")

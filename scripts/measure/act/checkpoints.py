"""LeRobot ACT checkpoints for the measurements, with the ImageNet backbone that LeRobot starts from."""

import torch
from huggingface_hub import hf_hub_download
from lerobot.configs import FeatureType, PolicyFeature
from lerobot.policies import make_pre_post_processors
from lerobot.policies.act.configuration_act import ACTConfig
from lerobot.policies.act.modeling_act import ACTPolicy
from safetensors.torch import load_file

from so101d.sim.rig import CAMERAS

STATE, ACTION = "observation.state", "action"
IMAGES = [f"observation.images.{name}" for name in CAMERAS]
IMAGENET = {
    "mean": torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1),
    "std": torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1),
}


def new_act(size, **settings):
    torch.manual_seed(0)
    inputs = {key: PolicyFeature(FeatureType.VISUAL, (3, size[1], size[0])) for key in IMAGES}
    config = ACTConfig(
        input_features={STATE: PolicyFeature(FeatureType.STATE, (6,)), **inputs},
        output_features={ACTION: PolicyFeature(FeatureType.ACTION, (6,))},
        pretrained_backbone_weights=None,
        device="cpu",
        **settings,
    )
    policy = ACTPolicy(config)
    weights = load_file(hf_hub_download("timm/resnet18.tv_in1k", "model.safetensors"))
    policy.model.backbone.load_state_dict({key: weights[key] for key in policy.model.backbone.state_dict()})
    return policy


def statistics(values):
    values = torch.as_tensor(values, dtype=torch.float32).flatten(0, -2)
    return {"mean": values.mean(0), "std": values.std(0)}


def save(policy, states, actions, folder):
    stats = {STATE: statistics(states), ACTION: statistics(actions), **dict.fromkeys(IMAGES, IMAGENET)}
    for part in (policy, *make_pre_post_processors(policy.config, dataset_stats=stats)):
        part.save_pretrained(folder)

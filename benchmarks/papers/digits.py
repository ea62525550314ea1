"""scikit-learn's 8 × 8 digits (Alpaydin and Kaynak, UCI), which stand in for Omniglot and CelebA."""

from typing import NamedTuple

import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import Tensor

N_PIXELS = 64


class Digits(NamedTuple):
    images: Tensor  # (images, pixels), centred
    classes: Tensor  # (images,)

    def draw(self, eligible: Tensor) -> Tensor:
        """A random image for each mask over the images: (..., images) -> (..., pixels)."""
        ranks = eligible.cumsum(-1, dtype=torch.int16)
        lots = (torch.rand(*ranks.shape[:-1], 1) * ranks[..., -1:]).to(torch.int16)
        return self.images[torch.searchsorted(ranks, lots, right=True)[..., 0]]


def training_and_test() -> tuple[Digits, Digits]:
    """No test image is seen in training."""
    images, classes = load_digits(return_X_y=True)
    parts = train_test_split(range(len(images)), test_size=0.3, stratify=classes, random_state=0)
    training, test = (
        Digits(
            torch.tensor((images[part] - images[parts[0]].mean(0)) / 4).float(), torch.tensor(classes[part])
        )
        for part in parts
    )
    return training, test

"""Fill the gaps in numeric and categorical columns at once."""

import numpy as np
from sklearn.datasets import load_iris

from npt_sklearn import NPTImputer

iris = load_iris(as_frame=True)
whole = iris.data.assign(species=iris.target_names[iris.target])
gaps = np.random.default_rng(0).random(whole.shape) < 0.15

filled = NPTImputer(max_steps=100, random_state=0).fit_transform(whole.mask(gaps))
print(filled.compare(whole, result_names=("filled", "true")).head(8).round(1))
print(f"Hidden species restored: {(filled['species'] == whole['species'])[gaps[:, -1]].mean():.0%}")

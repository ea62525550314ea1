"""Cluster rows in the space that a model has learnt."""

from sklearn.cluster import KMeans
from sklearn.datasets import load_wine
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import train_test_split

from npt_sklearn import NPTClassifier

X_train, X_test, y_train, y_test = train_test_split(*load_wine(return_X_y=True), random_state=0)
vectors = NPTClassifier(max_steps=100, random_state=0).fit(X_train, y_train).embed(X_test)

clusters = KMeans(3, n_init=10, random_state=0).fit_predict(vectors)
print(f"Agreement of the clusters with the cultivars: {adjusted_rand_score(y_test, clusters):.2f}")

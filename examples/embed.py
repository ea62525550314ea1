"""Give another model the space that an NPT has learnt."""

from sklearn.datasets import load_wine
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier

from npt_sklearn import NPTClassifier

X_train, X_test, y_train, y_test = train_test_split(*load_wine(return_X_y=True), random_state=0)
embed = NPTClassifier(max_steps=100, random_state=0).fit(X_train, y_train).embed

on_columns = KNeighborsClassifier(10).fit(X_train, y_train).score(X_test, y_test)
on_vectors = KNeighborsClassifier(10).fit(embed(X_train), y_train).score(embed(X_test), y_test)
print(f"Accuracy of ten neighbours on the columns: {on_columns:.2f}, and on the vectors: {on_vectors:.2f}")

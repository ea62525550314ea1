"""The forms in which models prefer their features. Each is learnt from the training rows alone."""

import itertools
from collections.abc import Callable

import numpy as np
import pandas as pd
from pandas.api import types
from sklearn.compose import make_column_transformer
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

Frames = tuple[pd.DataFrame, pd.DataFrame]
InputForm = Callable[[pd.DataFrame, pd.DataFrame], Frames]


def raw(train: pd.DataFrame, test: pd.DataFrame) -> Frames:
    """The table as it was read."""
    return train.copy(), test.copy()


def coded(train: pd.DataFrame, test: pd.DataFrame, max_levels: int | None = None) -> Frames:
    """Floats, and categories whose levels are integers. Gaps, new levels and surplus rare ones are NaN.

    Columns get plain names, since the boosting libraries refuse some characters.
    """
    pairs = {f"x{i}": _coded_column(train[name], test[name], max_levels) for i, name in enumerate(train)}
    # A column without a value teaches nothing, and trips several libraries.
    pairs = {name: pair for name, pair in pairs.items() if pair[0].notna().any()}
    return (
        pd.DataFrame({name: pair[0] for name, pair in pairs.items()}),
        pd.DataFrame({name: pair[1] for name, pair in pairs.items()}),
    )


def coded_255(train: pd.DataFrame, test: pd.DataFrame) -> Frames:
    """As ``coded``, within the number of levels that histogram gradient boosting accepts."""
    return coded(train, test, max_levels=255)


def gaps_as_levels(train: pd.DataFrame, test: pd.DataFrame) -> Frames:
    """As ``coded``, with a level for the gaps in each categorical column."""
    train, test = coded(train, test)
    for name in categorical_columns(train):
        gap = len(train[name].cat.categories)
        for frame in (train, test):
            frame[name] = frame[name].cat.add_categories(gap).fillna(gap)
    return train, test


def prepared(train: pd.DataFrame, test: pd.DataFrame) -> Frames:
    """As ``gaps_as_levels``, with what a careful user would add: parts of dates, and components of text."""
    frames = train.copy(), test.copy()
    for name, column in train.items():
        if types.is_datetime64_any_dtype(column):
            for frame, part in itertools.product(frames, ("hour", "day_of_week", "day", "day_of_year")):
                frame[f"{name}\0{part}"] = getattr(frame[name].dt, part)
        elif types.is_string_dtype(column.dtype) and (reader := _text_reader(column)):
            for frame in frames:
                for i, component in enumerate(reader.transform(_as_text(frame[name])).T):
                    frame[f"{name}\0{i}"] = component
            frames = frames[0].copy(), frames[1].copy()  # which joins their many small blocks
    return gaps_as_levels(*frames)


def _text_reader(column: pd.Series) -> Pipeline | None:
    """For a column of over 40 values and over 1.5 words a cell: 30 components of its TF-IDF."""
    words = column.dropna().astype(str).str.split().str.len().mean()
    if column.nunique() <= 40 or words <= 1.5:
        return None
    options = {"min_df": 2} if words > 12 else {"analyzer": "char_wb", "ngram_range": (3, 4)}
    return make_pipeline(TfidfVectorizer(**options), TruncatedSVD(30, random_state=0)).fit(_as_text(column))


def _as_text(column: pd.Series) -> pd.Series:
    return column.fillna("").astype(str)


def filled(train: pd.DataFrame, test: pd.DataFrame) -> Frames:
    """As ``gaps_as_levels``, with medians for missing numbers."""
    train, test = gaps_as_levels(train, test)
    medians = train.select_dtypes("number").median()
    return train.fillna(medians), test.fillna(medians)


def one_hot(train: pd.DataFrame, test: pd.DataFrame, flag_gaps: bool = False) -> Frames:
    """Standardised numbers without gaps, and indicators for the commonest levels."""
    train, test = gaps_as_levels(train, test)
    indicators = OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=100, sparse_output=False)
    encoder = make_column_transformer(
        (indicators, categorical_columns(train)),
        remainder=make_pipeline(SimpleImputer(strategy="median", add_indicator=flag_gaps), StandardScaler()),
    ).set_output(transform="pandas")
    return encoder.fit_transform(train), encoder.transform(test)


def one_hot_with_gaps(train: pd.DataFrame, test: pd.DataFrame) -> Frames:
    """As ``one_hot``, with an indicator for each number that has gaps."""
    return one_hot(train, test, flag_gaps=True)


def standardised(train: pd.DataFrame, test: pd.DataFrame) -> Frames:
    """As ``one_hot``, with the indicators standardised too, so that one penalty suits every column."""
    train, test = one_hot(train, test)
    scaler = StandardScaler().set_output(transform="pandas").fit(train)
    return scaler.transform(train), scaler.transform(test)


def categorical_columns(frame: pd.DataFrame) -> list[str]:
    return list(frame.select_dtypes("category"))


def _coded_column(train: pd.Series, test: pd.Series, max_levels: int | None) -> tuple[pd.Series, pd.Series]:
    if types.is_datetime64_any_dtype(train) or types.is_timedelta64_dtype(train):
        origin = train.min()
        return (train - origin).dt.total_seconds(), (test - origin).dt.total_seconds()
    if types.is_numeric_dtype(train):
        return train.astype("float64"), test.astype("float64")
    levels = train.dropna().astype(str).value_counts().index[:max_levels].sort_values()

    def encode(column: pd.Series) -> pd.Series:
        codes = np.where(column.isna(), -1, levels.get_indexer(column.astype(str)))
        return pd.Series(pd.Categorical.from_codes(codes, np.arange(len(levels))), index=column.index)

    return encode(train), encode(test)

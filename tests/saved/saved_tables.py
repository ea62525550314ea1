"""The rows that the saved models were fitted on and are asked about. Never change what these return.

They come from `random.Random.random`, whose sequence Python keeps for good, and from plain arithmetic.
Each function gives the features, and a frame of targets to choose from.
"""

import datetime as dt
import random
import struct
from decimal import Decimal

import pandas as pd

GAP_WORDS = ["NA", "n/a", "#N/A", "<NA>", "NaN", "NaT", "None", " null ", "?", " "]
OUTLIERS = [2.5, -2.5, 4.0, -4.0, 50.0, -1e6, 1e200, -9.0]

# Levels as `fit` meets them, and as a cast or another CSV reader spells them later.
RESPELT = {
    "007": 7,
    "08": 8,  # two levels spell 8, so it is neither
    "8": "8",
    "12345678901234567": 12345678901234567,
    "1" * 99: int("1" * 99),
    "2" * 100: int("2" * 100),  # too long to be read exactly
    "false": False,
    "2.5": 2.5,
    "2021-03-04": dt.date(2021, 3, 4),
    "word": b"word",
    40: " 40",
    0.3: Decimal("0.3"),
    0.1: struct.unpack("f", struct.pack("f", 0.1))[0],
    2**24 - 0.5: 2**24,
    2**24 + 1.5: 2**24 + 2,  # too large to be matched by its float32
}


def plain(n_rows, seed, *, later=False):
    """Two numbers and a category, with gaps. `later` rows add outliers and an unseen level."""
    draw, rows, targets = random.Random(seed).random, [], []
    for i in range(n_rows):
        size, share, hue = round(4 * draw() - 2, 4), round(draw(), 4), int(4 * draw())
        amount = round(2 * size + 3 * share * share + hue + draw(), 3)
        kind = "low" if amount < 1.5 else "middle" if amount < 4.5 else "high"
        targets.append((amount, round(100 * share - 10 * size * size, 2), kind, hue > 1))
        colour = ["red", "green", "blue", "none"][hue]  # among words, a gap word is a level
        if later and i % 11 == 0:
            size = OUTLIERS[i // 11 % len(OUTLIERS)]
        if later and i % 13 == 1:
            colour = "unseen"
        rows.append((None if i % 7 == 3 else size, share, None if i % 5 == 2 else colour))
    X = pd.DataFrame(rows, columns=["size", "share", "colour"], dtype=object)
    y = pd.DataFrame(targets, columns=["amount", "other", "kind", "flag"])
    return X.astype({"size": float, "share": float}), y


def messy(n_rows, seed, *, later=False):
    """`plain`, with a column of each other kind. `later` rows also spell their levels in other ways."""
    X, y = plain(n_rows, seed, later=later)
    draw, rows = random.Random(seed + 1000).random, []
    codes = [*RESPELT, *RESPELT.values(), "rare 4", "unseen"] if later else list(RESPELT)
    flags = [True, False, "true", "FALSE"] if later else [True, False]
    for i in range(n_rows):
        # Years on both sides of 1970, so that every part of a date is read, also from negative seconds.
        when = dt.datetime(1968, 1, 1) + dt.timedelta(minutes=int(draw() * 4 * 365 * 1440))
        stamp = dt.datetime(2024, 2, 27, tzinfo=dt.UTC) + dt.timedelta(hours=int(draw() * 120))
        row = {
            "count": max(int(12 * draw()) - 9, 0),  # mostly 0, so it has no interquartile range
            "price": GAP_WORDS[i // 6 % 10] if i % 6 == 1 else f"{10 + 5 * draw():.2f}",
            "when": GAP_WORDS[i // 9 % 10] if i % 9 == 4 else when.isoformat()[: 10 if i % 4 == 0 else 16],
            "stamp": None if i % 17 == 5 else stamp,
            "clock": None if i % 19 == 6 else f"{int(24 * draw()):02}:{15 * int(4 * draw()):02}",
            "wait": dt.timedelta(minutes=int(90 * draw())),
            "code": f"rare {i}" if i % 25 == 4 else None if i % 23 == 7 else codes[i % len(codes)],
            "name": f"name {seed} {i}" if i % 3 else ["Ann", "Bo"][i % 2],  # new names join the pool
            "flag": None if i % 8 == 5 else flags[int(len(flags) * draw())],
            "constant": 1.0,
        }
        rows.append(row)
    more = pd.DataFrame(rows, dtype=object).astype({"count": "int64", "constant": float})
    more = more.assign(stamp=pd.to_datetime(more["stamp"], utc=True), wait=pd.to_timedelta(more["wait"]))
    return X.join(more), y


def grid(n_rows, seed, *, later=False):
    """An array of two columns. Their few values compress well, and yet no two training rows are equal."""
    draw = random.Random(seed).random
    cells = [(130 * draw(), 130 * draw()) if later else divmod(i, 130) for i in range(n_rows)]
    amounts = [a // 16 + b // 32 + (a + b) % 2 for a, b in cells]
    return pd.DataFrame(cells, dtype=float).to_numpy(), pd.DataFrame({"amount": amounts}, dtype=float)


PHRASES = {"fresh bread": 0, "old wine": 3, "green tea": 1, "新鮮な魚": 4, "crème brûlée 🍮": 2}
LONG_TEXT = "green tea " * 17 + "old wine " * 530 + "fresh bread " * 50  # longer than what is read of a cell
RETYPED = {"fresh bread": "FRESH  braed", "old wine": "vintage wine", "green tea": LONG_TEXT}


def work(n_rows, seed, *, later=False):
    """IDs, text, vectors and typed amounts, in time order. `later` rows add new and retyped values."""
    draw, rows, targets = random.Random(seed).random, [], []
    for i in range(n_rows):
        day, shop, item = i + 350 * later, int((70 if later else 60) * draw()), int(55 * draw())
        phrase, vector = list(PHRASES)[int(5 * draw())], (round(draw(), 3), round(draw(), 3))
        dose, till = 1 + int(4 * draw()), ["self service", "counter"][i % 2]
        of_ids = shop**3 % 7 + item**3 % 53 / 8 + 4 * ((shop * shop // 3 + i) % 2)  # the last is of a pair
        effects = of_ids + PHRASES[phrase] + vector[0] + dose % 3 + day / 60
        amount = round(1 + effects + draw(), 3)
        kind = "low" if amount < 15 else "middle" if amount < 19 else "high"
        targets.append((amount, int(amount * amount / 50), amount * (draw() < amount / 25), kind))
        retyped = later and i % 4 == 0
        row = {
            "day": f"{dt.date(2023, 1, 1) + dt.timedelta(days=day):%d.%m.%Y}",
            "shop": None if i % 29 == 3 else f" s_{shop}" if retyped else f"S-{shop}",
            "item": 1000 + 7 * item,
            "title": f"{RETYPED.get(phrase, '') if retyped else phrase} no {int(90 * draw())}"
            * (i % 23 != 5),
            "vector": None if i % 31 == 7 else vector,
            "cost": f"${2000 * draw():,.2f}",
            "dose": dose,
            "till": till.upper().replace(" ", "_") if retyped else till,
        }
        rows.append(row)
    return pd.DataFrame(rows), pd.DataFrame(targets, columns=["amount", "count", "claims", "kind"])


def shops(n_rows, seed, *, later=False):
    """`work` without its text, which would take up most of a file."""
    X, y = work(n_rows, seed, later=later)
    return X.drop(columns="title"), y


TAGS = [f"T{number}" for number in range(12)]


def customers(n_rows, seed, *, later=False):
    """Each has dated orders, tags in a string and a ragged list. `later` rows add products and fields."""
    draw, rows, targets = random.Random(seed).random, [], []
    for i in range(n_rows):
        day = dt.datetime(2024, 1, 1) + dt.timedelta(days=int(300 * draw()))
        orders = [
            {
                "placed": day - dt.timedelta(days=1 + int(90 * draw())),
                "kind": ["books", "food", "tools"][int(3 * draw())],
                "product": f"P-{int((70 if later else 60) * draw())}",
                "amount": None if draw() < 0.05 else round(20 * draw(), 2),
            }
            | ({"coupon": 1} if later else {})
            for _ in range(40 if i % 50 == 7 else int(6 * draw()))
        ]
        tags = [TAGS[int(12 * draw())] for _ in range(1 + int(4 * draw()))]
        scores = [round(draw(), 2) for _ in range(int(4 * draw()))]
        on_food = sum(order["amount"] or 0 for order in orders[:6] if order["kind"] == "food")
        amount = round(on_food / 5 + 2 * ("T3" in tags) + sum(scores) + draw(), 3)
        targets.append((amount, amount > 4))
        size = None if i % 7 == 3 else round(draw(), 3)
        rows.append((day, size, None if i % 19 == 4 else orders, "|".join(tags), scores))
    X = pd.DataFrame(rows, columns=["day", "size", "orders", "tags", "scores"])
    return X, pd.DataFrame(targets, columns=["amount", "flag"])


def orders(n_rows, seed, *, later=False):
    """`customers` with their orders alone, so that a child's age counts from the latest child."""
    X, y = customers(n_rows, seed, later=later)
    return X[["size", "orders"]], y


def panel(n_rows, seed, *, later=False):
    """Sales with a trend, sorted by shop and not by time. Times are written in several ways, among junk."""
    draw, rows, targets = random.Random(seed).random, [], []
    for i in range(n_rows):
        shop, week = divmod(i, 40)
        week, price = week + 30 * later, round(1 + draw(), 2)
        day = dt.datetime(2022, 1, 3) + dt.timedelta(weeks=week)
        opened = dt.datetime(2015, 4, 13) + dt.timedelta(days=31 * (i % 9), hours=i % 3)
        row = {
            "week": None if later and i % 17 == 2 else (day - dt.datetime(1970, 1, 1)).days * 86_400,
            "shop": f"shop {shop % 5}",
            "price": "ask" if i % 37 == 5 else price,
            "opened": f"{opened:%d %b %Y %H:%M}" if i % 3 else f"{opened:%d %B %Y}",
            "quarter": f"{2019 + i % 4} Q{1 + i // 4 % 4}",
            "wait": f"{i % 5}h {int(60 * draw())}m",
            "vector": [0.5] if i % 41 == 6 else [round(draw(), 2), round(draw(), 2)],
        }
        rows.append(row)
        targets.append(round(10 + shop % 5 + week / 4 - 3 * price + draw(), 3))
    return pd.DataFrame(rows), pd.DataFrame({"amount": targets})


SEASON = (0.8, 0.7, 0.9, 1.0, 1.1, 1.2, 1.3, 1.2, 1.0, 0.9, 0.9, 1.4)


def months(n_rows, seed, *, later=False):
    """Five growing series with a season, a price and holes. `later` rows add a series, and months to come."""
    draw, rows, targets = random.Random(seed).random, [], []
    for i in range(n_rows):
        month, shop = divmod(i + i // 37, 6 if later else 5)
        month, price = month + 36 * later, round(1 + draw(), 2)
        sales = 4**shop * SEASON[month % 12] * (1 + month / 30) / price * (1 + draw() / 5)
        rows.append((dt.datetime(2019 + month // 12, 1 + month % 12, 1), f"shop {shop}", price))
        targets.append((round(sales, 3), round(sales / 4**shop - 1, 3), sales > 4**shop))
    X = pd.DataFrame(rows, columns=["month", "shop", "price"])
    return X, pd.DataFrame(targets, columns=["sales", "margin", "flag"])


def visits(n_rows, seed, *, later=False):
    """Four visits for each patient, at a local time. Half of the `later` rows are of new patients."""
    draw, rows, targets = random.Random(seed).random, [], []
    for i in range(n_rows):
        patient, dose, offset = i + 30 if later else i // 4, round(draw(), 2), round(2 * draw() - 1, 3)
        upper, hour = 100 + int(60 * draw()), int(24 * draw())
        seen = pd.Timestamp(2024, 1 + i % 12, 10, hour, tz="Europe/Berlin")
        rows.append((f"P{patient}", dose, f"{upper}/{60 + int(40 * draw())}", seen, offset))
        amount = round(patient**3 % 11 + 2 * dose + upper / 30 + (hour > 12) + draw(), 3)
        days, followed = 1 + int(90 * draw() * (1.2 - dose)), 1 + int(120 * draw())
        count = int((2 + offset) * (1 + dose) * 2 * draw())
        targets.append(
            (amount, count, int(dose > draw()), int(upper > 130), int(days <= followed), min(days, followed))
        )
    X = pd.DataFrame(rows, columns=["patient", "dose", "pressure", "seen", "offset"])
    return X, pd.DataFrame(targets, columns=["amount", "count", "dosed", "high", "event", "days"])

"""FROZEN: the values that shape the answers of saved models without being stored in them. Change none.

Every constant outside this file and `_legacy/` is free to change, since it affects only new fits, warnings or
speed. To give new fits another value of one of these, store it in the model, and spell it out in `upgrade`.

The formulas that use these values are frozen with them. So are all that a prediction runs: those of the
networks and the kernels, of the aggregates and the order of children, and the patterns by which a cell's text
is read. The models in `tests/saved/` hold each released format to its answers.
"""

# Encoding
GAP_WORDS = frozenset(  # among numbers or dates these mark a gap. Among other words they are ordinary levels
    {"na", "n/a", "#n/a", "<na>", "nan", "nat", "none", "null", "?", "n.a.", "-", "--", "–", "—", "."}
)
N_BUCKETS = 2**20  # hash buckets for words, and as many for character n-grams. A model holds no term's text
N_GRAM_CHARACTERS = 200  # the start of a cell, which is also read as character n-grams
MANY_VALUES = 50  # from here on, a column or a child's field holds IDs or text
ROBUST_LIMIT = 3.0  # under absolute error, other rows see a scaled label clipped to this size
SIGN_MARGIN = 1e-3  # if all targets have one sign, answers stay beyond this share of the one nearest to 0

# Networks
FREQUENCIES = (0.1, 0.17, 0.3, 0.5, 0.85, 1.4, 2.4, 4.0)  # of the sine waves through which a number enters
N_RAMPS = 24  # the pieces of a number's piecewise linear embedding
CELLS_PER_ROW = 8  # a row's vector is at least as wide as this many cells
KEY_WIDTH = 16
CHILD_WIDTH, CHILD_RAMPS = 32, 8  # of a child's vector, and of the embedding of each of its numbers
POOLING_MEMBERS = 4
MONOTONE_UNITS = 16
OUT_OF_REACH = -1e20  # stands for -inf inside a dot product, where real logits can lie far below -1e4
VOTE_FLOOR = 0.25  # keeps the log of the attended mean label finite when all the labels are 0
INTERVAL_FREEDOM = 0.3  # This scales how far an interval's log hazard ratio lies from the row's mean one.
HAZARD_REACH = 3.0  # A kernel's hazard lies within this factor of the network's.
MAX_SCORE = 30.0  # This keeps the exponential of a score finite.
KNOTS = (-2.1, -1.4, -0.7, 0.0, 0.7, 1.4, 2.1)  # the quantiles that a network predicts, as normal scores
# Beyond the training range, an effect's deviation is this share of its straight continuation.
EXTRAPOLATION_DOUBT = 0.5
CALIBRATED_LEVELS = tuple(i / 1000 for i in range(1, 1000))

# Target encoding
HASH_MIXER = 0x2545F4914F6CDD1D  # an odd number, by which hashes are combined
NEW_ID = 1  # a hash that no value has
PRIOR_ROWS = (1.0, 5.0)  # a value's mean label is shrunk to the overall mean with this many rows' weight
MAX_RIDGE_CELLS = 20_000_000  # of the ridge's design matrix. A larger context is sampled

# Entities
ENTITY_RESOLUTION = 2.0**20  # Numbers that name an entity are told apart by this many steps to a deviation.

# Series
# There is a smoother for each pair of these rates.
LEVEL_RATES, SLOPE_RATES = (0.05, 0.15, 0.35, 0.6, 1.0), (0.0, 0.03, 0.15)
LINE_RATES = (0.05, 0.001), (0.2, 0.015)  # These are the level's and the slope's rates of undamped smoothers.
LINE_PENALTY = 2.0  # It is taken from the log of their weights.
DAMPING = 0.85  # This share of a slope is left after each period.
CLEAR_DRIFT = 2.0  # A drift counts by half when it is this many times what chance would give.
# This many past seasons are averaged, each with this share of the weight of the next.
SEASONS_READ, SEASON_DECAY = 10, 0.85
SEASON_PRIOR = 0.7  # This share of a seasonal pattern is trusted before there is evidence.
MISS_LIMIT = 4.0  # A smoother takes a larger miss for one of this many deviations.
MEMORY = 40  # Misses are averaged over this many observations, or over four seasons if that is more.
SHARPNESS = 30.0  # A smoother's weight falls with this power of its usual miss.
# What all the series show together counts for this many of a series' own observations.
POOLED_OBSERVATIONS = 40
YOUTH = 8  # The network is told a series' age only up to this many observations.
# A label lies within this many units of its baseline. The second limit is for logs.
LABEL_LIMITS = (8.0, 4.0)

# Regions and the read-out
MAX_CENTRES = 1_024
KERNEL_FLOOR = 0.05  # over the number of classes: the least probability that a kernel can tell from 0

# Label spreading
GRAPH_ROWS = 4_096  # the most unlabelled rows in one graph
UNLABELLED_RATIO = 2  # spreading is tried only with this many unlabelled rows for each labelled one
GRAPH_NEIGHBOURS, SPREADING_ROUNDS = 7, 12
NEIGHBOURS_SHARE = 0.8  # of a row's answer in each round
REMOTE_SHARE, MAX_REMOTE_SHARE = 0.2, 0.33  # see `Graph.resembles`
MAX_HARM = 0.7  # standard errors by which spreading may raise the held-out rows' loss

# Explanations
EVALUATIONS = 50  # for each explained row, unless one order of the columns and its reverse take more
EXACT_COLUMNS = 5  # up to here, every order of the columns is evaluated
BASE_ROWS, CENTRING_ROWS = 16_384, 256  # samples of a background, for its mean answer and contributions
MEAN_CELL_ROWS = 2_048  # in formats 1 and 2, the stored rows over which a left-out cell is averaged
IMPORTANCE_EVALUATIONS, IMPORTANCE_ROWS = 20_000, (30, 400)

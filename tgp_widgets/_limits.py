"""The sizes at which the engine refuses a problem, or changes its algorithm, each with its reason.

They are set for one core and 2 GB. The limits on what a table may hold are in `data`.

In these names a *site* is a distinct x, and a *cell* is one output's value of y in one row.
"""

# Sizes that are refused. The manual lists each with its comment, so write that for a user: what is
# limited in the first sentence, and then why.

# Distinct x with several inputs, or rows that cannot be pooled. Every evaluation reads them all.
MAX_UNCOMPRESSED = 250_000

# Distinct x under `inference="exact"`. Three matrices of this size take 1.5 GB.
MAX_EXACT = 8_000

# Distinct x under `inference="exact"` with a transform, another likelihood or censoring; and the
# points of `fit.to_gpytorch()`. Variational inference keeps more matrices.
MAX_EXACT_VARIATIONAL = 4_000

# Rows in groups, with Gaussian noise under the identity. They cannot be compressed.
MAX_GROUPED_GAUSSIAN = 200_000

# Rows in groups, with a transform, another likelihood or censoring. Every step of variational
# inference reads them all.
MAX_GROUPED_VARIATIONAL = 20_000

# Rows in groups, under `inference="exact"`. Every distinct x is an inducing point.
MAX_GROUPED_EXACT = 4_000

# Rows in groups, under `inference="mcmc"`. All the groups' weights move through one dense matrix.
MAX_GROUPED_SAMPLED = 1_000

# Values of y, over several outputs.
MAX_CELLS = 250_000

# Values of y, over several outputs, in rows that cannot be pooled. They cannot be compressed.
MAX_UNPOOLED_CELLS = 20_000

# Distinct pairs of an x and an output, with several inputs or `inference="exact"`. They share one
# dense matrix.
MAX_DENSE_CELLS = 4_000

# Numbers that one call of `fit.sample` may draw. They take 400 MB.
MAX_DRAWN = 50_000_000

# Rows in an emulator's table of runs, which share one dense matrix.
MAX_RUNS = 2_000

# Sizes at which another algorithm takes over.

# The sample of a simulator's runs on which its emulator's hyperparameters are sought.
SEARCHED_RUNS = 400

# Distinct x up to which nothing is gained by approximating, and the default always averages.
FEW_SITES = 300

# Distinct x up to which every one is an inducing point of a variational or a grouped fit.
ALL_INDUCING = 48

# Distinct x up to which one eigendecomposition for each lengthscale beats many factorisations.
MAX_SPECTRAL_SITES = 400

# The side of the matrices up to which many sets of hyperparameters are worked on at once.
MAX_BATCHED = 200

# Distinct x up to which Newton's method, which is cubic in them, is worth its cost.
MAX_NEWTON_SITES = 320

# Inducing points, beyond which a fit says that it misses finer detail.
MAX_INDUCING = 2_048

# The sample on which hyperparameters are sought, of very many x that cannot be compressed.
SEARCHED_SITES = 2_000

# The same for the values of several outputs, whose matrix is dense.
SEARCHED_CELLS = 1_200

# Points in one factorisation up to which the default averages: a mixture keeps seven or more.
MAX_AVERAGED_POINTS = 1_500

# The same for several outputs, whose average takes more evaluations.
MAX_AVERAGED_CELLS = 1_000

# Numbers in all the factorised matrices of a mixture: 200 MB.
MAX_MIXTURE_ENTRIES = 25_000_000

# Distinct pairs of an x and an output up to which noise that the outputs share is estimated, since
# they then cannot be compressed.
MAX_CELLS_SHARING_NOISE = 1_000

# The sample on which a curve's starts are tried, of over four times as many x.
PILOT_ROWS = 2_500

# The sample from which a curve's fit estimates the covariance of groups.
ROWS_FOR_GROUP_COVARIANCE = 4_000

# Held-out points in one check, whose covariance is dense. Of more, it takes a sample.
MAX_CHECKED = 2_000

# Rows that cross-validation scores; a quarter as many where that takes quadrature.
MAX_SCORED = 20_000

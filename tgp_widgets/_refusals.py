"""The pairs of features that cannot be fitted together, and why.

Errors and the explorer's menus come from this table. The manual lists it, and a test crosses every
feature with every other and with each entry point.
"""

from collections.abc import Iterable

# What each feature is called in a message.
FEATURES = {
    "outputs": "several outputs",
    "groups": "groups",
    "noise_cov": "noise_cov",
    "component": "a component as x",
    "model_columns": "by or covariates",
    "x_errors": "x_sd",
    "censored": "censored rows",
    "varying": "noise_sd='varying'",
    "other_noise": "a likelihood other than the Gaussian",
    "no_noise_sd": "a likelihood that has no noise_sd",
    "transform": "a transform other than the identity",
    "log_x": "x_scale='log'",
    "inner_scale": "a kernel of your own with a ScaleKernel inside it",
    "mcmc": "inference='mcmc'",
    "average": "hyperparameters='average'",
    "taylor": "correction='taylor'",
}

_EACH_ALONE = "Leave it out, or fit each output by itself."
_POOLED = "its rows combine f at several x, and are pooled by their inputs."
_ONE_AT_A_TIME = "one row at a time, which correlated errors rule out."

REASONS = {
    ("outputs", "noise_cov"): f"it has a row for each row, not each cell. {_EACH_ALONE}",
    ("outputs", "component"): f"it reads a single f. {_EACH_ALONE}",
    ("outputs", "inner_scale"): (
        "its outputscale has the units of y, which the outputs do not share. Put one ScaleKernel "
        "around the whole kernel, or name the terms, as in 'rbf + matern32'."
    ),
    ("noise_cov", "groups"): (
        "a full covariance is taken as known, and that of groups is estimated. Put what the groups "
        "share into the matrix."
    ),
    ("noise_cov", "varying"): "the matrix already says how large each row's noise is. Give one.",
    ("noise_cov", "other_noise"): (
        "it is the covariance of Gaussian errors. If rows err together in batches, use groups=."
    ),
    ("noise_cov", "censored"): f"the chance of a tail is taken {_ONE_AT_A_TIME}",
    ("noise_cov", "transform"): f"inference then takes {_ONE_AT_A_TIME} Use the identity.",
    ("noise_cov", "mcmc"): "the posterior is then normal, and is known exactly. Use 'auto'.",
    ("x_errors", "outputs"): f"a row's outputs would share its error in x. {_EACH_ALONE}",
    ("x_errors", "groups"): (
        "each group's curve has its own slopes. To fit each subject by itself, use tgp.fit_groups."
    ),
    ("x_errors", "noise_cov"): (
        "each row's true x is found by itself. Add (slope × x_sd)² to the diagonal instead."
    ),
    ("x_errors", "component"): f"{_POOLED} Leave x_sd out.",
    ("x_errors", "censored"): "a limit has no distance to the curve. Leave one of them out.",
    ("x_errors", "varying"): "errors in x already make the scatter vary, with the slope. Give one.",
    ("x_errors", "other_noise"): (
        "errors in x join those in y as Gaussian noise. If those are a percentage, fit log y."
    ),
    ("groups", "component"): f"{_POOLED} To fit each subject by itself, use tgp.fit_groups.",
    ("model_columns", "component"): f"{_POOLED} To fit each level by itself, use tgp.fit_groups.",
    ("noise_cov", "component"): f"{_POOLED} Leave it out.",
    ("censored", "component"): f"{_POOLED} Limits cannot be. Leave censored out.",
    ("varying", "component"): "its rows have no one x for the noise to vary along. Leave it None.",
    ("log_x", "component"): "its inputs are combined on their own scale. Leave x_scale out.",
    ("varying", "no_noise_sd"): "it is for Gaussian or Student-t noise. Leave it None.",
    ("average", "mcmc"): "that samples at the fitted hyperparameters. Choose one.",
    ("average", "taylor"): "the expansion fails at the large amplitudes of an average. Use exact.",
}


def refusal(features: Iterable[str]) -> str:
    """Return why some two of these features cannot go together, or "" if all can."""
    present = set(features)
    for (first, second), reason in REASONS.items():
        if {first, second} <= present:
            subject = FEATURES[first].replace("several", "Several").replace("censored", "Censored")
            return f"{subject} cannot go with {FEATURES[second]}: {reason}"
    return ""


def refuse(**has_feature: object) -> None:
    """Raise if two of the features that are true here cannot go together."""
    assert has_feature.keys() <= FEATURES.keys()
    if reason := refusal(name for name, is_present in has_feature.items() if is_present):
        raise ValueError(reason)

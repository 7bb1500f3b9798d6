"""What each prediction of `check_regimes` says, for those that are not a law of the cube."""

_FORMULAS = "Compares formulas, not measurements: the law for finite d against its limit"
_WIDTHS = {"sublinear": "N = √d", "proportional": "N proportional to d"}
_SIDES = {"below_1": "α < 1", "at_1": "α = 1", "above_1": "α > 1"}

MEANINGS = {
    "zero_regret": "Regret is 0 once N reaches S, in a few small, new fits",
    "leverage": "A context's weight in its own prediction follows from its count, in new fits",
    "variance_falls": "The measured variance falls as 1/n",
    "bias_floor": "The measured bias stays the same as n grows",
    "exponent": "For α > 1, regret falls as N to the power −(α − 1)",
    "C_alpha": "For α > 1, that power law has the predicted constant factor",
    "fixed_point": "The count at which a context is half fitted is what Zipf's law predicts",
    **{
        f"limit_{regime}_{side}": f"{_FORMULAS}, for the bias with {width} and {alpha}"
        for regime, width in _WIDTHS.items()
        for side, alpha in _SIDES.items()
    },
    **{
        f"phi_{regime}": f"{_FORMULAS}, for regret with {width}, n proportional to d and α = 1"
        for regime, width in _WIDTHS.items()
    },
}

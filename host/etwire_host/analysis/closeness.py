"""How close arrays are to their references: largest error, SNR and cosine similarity."""

from typing import NamedTuple

import numpy as np

from ..model.columns import Column


class Closeness(NamedTuple):
    """One figure for each pair of arrays."""

    max_error: Column
    snr_db: Column
    cosine: Column
    not_finite: Column  # elements that are NaN or infinite, and not the same on the other side


def closeness(actual: Column, expected: Column) -> Closeness:
    """Compares row with row. A NaN or infinity that both sides share counts as equal."""
    with np.errstate(all="ignore"):
        differs = actual != expected
        a, b = actual.astype(np.float64), expected.astype(np.float64)
        finite = np.isfinite(a) & np.isfinite(b)
        not_finite = (~finite & differs & ~(np.isnan(a) & np.isnan(b))).sum(axis=1)
        a[~finite] = b[~finite] = 0
        error = np.abs(a - b)
        if actual.dtype.kind in "iu" and expected.dtype.kind in "iu":
            # A float would drop the low bits of a 64-bit integer, and so hide a difference.
            error = np.maximum(error, differs)
        max_error, error_norm, _ = _scaled(np.minimum(error, np.finfo(np.float64).max))
        peak_a, norm_a, a = _scaled(a)
        peak_b, norm_b, b = _scaled(b)
        snr = 20 * (np.log10(peak_b) - np.log10(max_error) + np.log10(norm_b / error_norm))
        cosine = np.where((peak_a > 0) & (peak_b > 0), (a * b).sum(axis=1) / (norm_a * norm_b), 0)
    exact, broken = max_error == 0, not_finite > 0
    return Closeness(
        np.where(broken, np.inf, max_error),
        np.where(broken, -np.inf, np.where(exact, np.inf, snr)),
        np.where(broken, np.nan, np.where(exact, 1.0, cosine.clip(-1, 1))),
        not_finite,
    )


def _scaled(rows: Column) -> tuple[Column, Column, Column]:
    """Scales each row by its largest magnitude, so that no square overflows.

    Returns that magnitude, the scaled row's norm, and the scaled row.
    """
    peak = np.abs(rows).max(axis=1, initial=0)
    rows = rows / np.where(peak > 0, peak, 1)[:, None]
    return peak, np.sqrt((rows * rows).sum(axis=1)), rows

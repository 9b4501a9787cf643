"""A typical time from repeated measurements, and how far a rerun could move it."""

import math
from dataclasses import dataclass

import numpy as np

from ..model.columns import Column

MIN_SAMPLES = 3  # Fewer samples say nothing about noise.
_SIGMAS = 3
_STRETCHES = 5
_FINE_CLOCK_STEPS = 10
_MAD_TO_SIGMA = 1.4826


@dataclass(frozen=True, slots=True)
class Estimate:
    value: float
    noise: float


def spread(samples: Column) -> float:
    """A standard deviation that outliers do not move."""
    return _MAD_TO_SIGMA * float(np.median(np.abs(samples - np.median(samples))))


def clock_step(durations: Column) -> float:
    """The step that the durations show, which may be far coarser than the clock's unit."""
    gaps = np.diff(np.unique(np.append(durations[:100_000], 0)))
    gaps = gaps[gaps > 2]  # conversion to nanoseconds rounds
    return float(gaps.min()) if len(gaps) else 0.0


def without_outliers(samples: Column, step: float) -> Column:
    """Moves outliers closer to the median. A sample within one step of the clock is never one."""
    middle, reach = np.median(samples), max(_SIGMAS * spread(samples), step)
    return np.clip(samples, middle - reach, middle + reach)


def fastest_quarter(samples: Column, step: float) -> Column:
    """The samples least likely to have been interrupted, in their order.

    On a coarse clock it returns all of them, as the fastest are only those that were rounded down.
    """
    if np.median(samples) < _FINE_CLOCK_STEPS * step:
        return samples
    count = max(MIN_SAMPLES, math.ceil(len(samples) / 4))
    return samples[np.sort(np.argsort(samples, kind="stable")[:count])]


def estimate(samples: Column, least_deviation: float) -> Estimate:
    """The mean of samples in time order.

    More samples average out scatter, but not drift: a rerun may differ from this trace as
    much as one stretch of this trace differs from another.
    """
    count, mean = len(samples), float(samples.mean())
    if count < MIN_SAMPLES:
        return Estimate(mean, _SIGMAS * least_deviation / math.sqrt(count))
    variance = float(samples.var(ddof=1))
    scatter = max(variance, least_deviation**2) / count
    stretches = np.array_split(samples, min(_STRETCHES, count))
    between = float(np.var([stretch.mean() for stretch in stretches], ddof=1))
    drift = max(0.0, between - variance * len(stretches) / count)
    # With few samples the bound widens, roughly as Student's t does.
    few_samples = 1 + 2 / (count - 1)
    return Estimate(mean, _SIGMAS * math.sqrt(scatter * few_samples**2 + drift))

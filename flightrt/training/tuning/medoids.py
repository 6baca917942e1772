"""k-medoids, by Kaufman and Rousseeuw's partitioning around medoids."""

import numpy as np
from numpy.typing import NDArray


def medoids(distances: NDArray[np.float64], count: int) -> list[int]:
    """`count` points that leave the others a short total way to their nearest. A tie goes to the earlier point."""

    def best_beside(others: list[int]) -> tuple[float, list[int]]:
        nearest = distances[others].min(axis=0, initial=np.inf)
        totals = np.minimum(distances, nearest).sum(axis=1).round(9)
        totals[others] = np.inf
        return float(totals.min()), sorted([*others, int(totals.argmin())])

    chosen: list[int] = []
    for _ in range(count):
        total, chosen = best_beside(chosen)
    while (swap := min(best_beside(chosen[:n] + chosen[n + 1 :]) for n in range(count))) < (total, chosen):
        total, chosen = swap
    return chosen

"""The generalised method of moments, with a prior on each parameter, so that what no band tells stays as it was."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.optimize import least_squares

from flightrt.identification.estimates import Gaussian, normal
from flightrt.identification.signals import Array
from flightrt.identification.spectra import Complex, Instrument, Spectra

type Parameters = Mapping[str, float]

_PASSES = 3
_BAND_ERROR = 0.02
"""No model is closer than this to a real response in any one band."""
_SHARED_ERROR = 0.015
"""Nor in all the bands together, in gain or in radians of phase."""
_MAX_UNEXPLAINED = 0.2


@dataclass(frozen=True)
class Equation:
    spectra: Spectra
    transfer: Callable[[Parameters, Complex], Complex]
    """From each command to the response: a row for each, and a column for each value of the Laplace variable."""

    @cached_property
    def response(self) -> Complex:
        """Each band's moment of the response alone."""
        weights = np.zeros_like(self.spectra.cross[:, 1:, 0].T)
        weights[0] = 1
        return self.spectra.moments(weights)

    def errors(self, parameters: Parameters) -> Complex:
        """The weights whose sum is the response less its model."""
        return np.vstack([np.ones_like(self.spectra.s), -self.transfer(parameters, self.spectra.s)])

    def misses(self, parameters: Parameters) -> Array:
        """Each band's error over its response. The real parts are errors of gain, and the others are of phase."""
        miss = self.spectra.moments(self.errors(parameters)) / self.response
        return np.stack([miss.real, miss.imag])

    def variances(self, parameters: Parameters) -> Array:
        """Of each part of each band's miss, from the error that the instrument does not explain."""
        spectra, errors = self.spectra, self.errors(parameters)
        noise = (spectra.power(errors) - abs(spectra.moments(errors)) ** 2) / (spectra.samples - 2)
        return np.asarray(noise / (2 * abs(self.response) ** 2) + _BAND_ERROR**2)

    def whitening(self, variances: Array, misfit: float) -> Array:
        """Bias is common to the bands, so more of them do not take it away."""
        incoherence = np.average(1 - self.spectra.coherence, weights=1 / variances)
        shared = _SHARED_ERROR**2 + (self.spectra.instrument.leak * incoherence) ** 2
        return np.linalg.inv(np.linalg.cholesky(misfit * np.diag(variances) + shared))

    def unexplained(self, parameters: Parameters) -> float:
        return float(np.average((self.misses(parameters) ** 2).sum(axis=0), weights=1 / self.variances(parameters)))


@dataclass(frozen=True)
class Posterior:
    priors: Mapping[str, Gaussian]
    best: dict[str, float]
    covariance: Array
    equations: Mapping[str, Equation]
    """Those that the model could meet."""
    unmet: tuple[str, ...] = ()

    @property
    def is_excited(self) -> bool:
        return all(equation.spectra.instrument is Instrument.EXCITATION for equation in self.equations.values())

    def draws(self, label: str) -> dict[str, Array]:
        offsets = np.linalg.cholesky(self.covariance) @ [normal(label + name) for name in self.best]
        return {name: value + offset for (name, value), offset in zip(self.best.items(), offsets, strict=True)}

    def measures(self, name: str) -> bool:
        index = list(self.best).index(name)
        return self.priors[name].is_narrowed_to(np.sqrt(self.covariance[index, index]))


def solve(priors: Mapping[str, Gaussian], equations: Mapping[str, Equation]) -> Posterior:
    """An equation that the model cannot meet is of something else, such as the controller, and is left out."""
    posterior = _solve_all(priors, equations)
    unexplained = {name: equation.unexplained(posterior.best) for name, equation in equations.items()}
    if not equations or unexplained[worst := max(unexplained, key=unexplained.__getitem__)] < _MAX_UNEXPLAINED:
        return posterior
    rest = solve(priors, {name: equation for name, equation in equations.items() if name != worst})
    return replace(rest, unmet=(worst, *rest.unmet))


def _solve_all(priors: Mapping[str, Gaussian], equations: Mapping[str, Equation]) -> Posterior:
    means, spreads = np.array([(prior.mean, prior.spread) for prior in priors.values()]).T

    def named(scores: Array) -> dict[str, float]:
        return dict(zip(priors, (means + spreads * scores).tolist(), strict=True))

    def residuals(scores: Array, whitenings: list[Array]) -> Array:
        parameters, pairs = named(scores), zip(equations.values(), whitenings, strict=True)
        return np.concatenate([scores, *((each.misses(parameters) @ white.T).ravel() for each, white in pairs)])

    # At first the slow bands count most, so that a wrong delay cannot wrap the phase of the quick ones.
    whitenings = [np.diag(10 / (1 + abs(each.spectra.s[each.spectra.starts]) / 20)) for each in equations.values()]
    scores = np.zeros(len(priors))
    for _ in range(_PASSES + 1):
        found = least_squares(residuals, scores, args=(whitenings,), bounds=(-8, 8), ftol=1e-3, max_nfev=30)
        scores, whitenings = found.x, [_reweighted(equation, named(found.x)) for equation in equations.values()]
    covariance = np.linalg.inv(found.jac.T @ found.jac) * np.outer(spreads, spreads)
    return Posterior(priors, named(scores), covariance, equations)


def _reweighted(equation: Equation, parameters: Parameters) -> Array:
    """Where the model misses by more than the noise explains, the intervals widen to match."""
    variances, misses = equation.variances(parameters), equation.misses(parameters)
    misfit = (misses**2 / variances).sum() / (misses.size - 2)
    return equation.whitening(variances, max(float(misfit), 1.0))

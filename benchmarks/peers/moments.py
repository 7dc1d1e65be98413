"""Peers for power moments on a range. Each takes the moments of x⁰, x¹, … and returns a density."""

import numpy as np
from scipy import integrate, optimize


def find_density(equations, moment_count, high, **options):
    start = np.zeros(moment_count)
    if np.isinf(high):
        start[2] = -0.5  # a standard normal, since a constant is not integrable
    coefficients = optimize.root(equations, start, **options).x
    return lambda x: np.exp(np.polyval(coefficients[::-1], x))


def solve_without_jacobian(moments, low, high):
    """PyMaxEnt's method: one `quad` for each moment, inside `root`."""
    powers = np.arange(len(moments))

    def compute_residuals(coefficients):
        def evaluate_integrand(x, power):
            return x**power * np.exp(coefficients @ x**powers)

        integrals = [
            integrate.quad(evaluate_integrand, low, high, (k,))[0] for k in powers.tolist()
        ]
        return integrals - moments

    return find_density(compute_residuals, len(moments), high)


def solve_with_jacobian(moments, low, high):
    """The same method with the exact Jacobian, and Horner's rule on Python floats."""
    count = len(moments)
    hankel_indices = np.add.outer(range(count), range(count))

    def compute_residuals(coefficients):
        descending_coefficients = coefficients[::-1].tolist()

        def evaluate_integrand(x, power):
            exponent = 0.0
            for coefficient in descending_coefficients:
                exponent = exponent * x + coefficient
            return x**power * np.exp(exponent)

        integrals = np.array(
            [integrate.quad(evaluate_integrand, low, high, (k,))[0] for k in range(2 * count - 1)]
        )
        return integrals[:count] - moments, integrals[hankel_indices]

    return find_density(compute_residuals, count, high, jac=True)

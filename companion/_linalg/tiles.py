"""Products of a matrix and a vector, four rows at a time. Short rows gain most, as they share the loop."""

from companion._checks import Floats
from companion._jit import kernel
from companion._linalg.vectors import add_multiple

_FEW_ENTRIES = 384  # in a matrix. Updating so few costs less than the unpredictable branches that skip some


@kernel(vectorize=True, allocates=False)
def multiply(matrix: Floats, vector: Floats, products: Floats) -> None:
    """Set `products` to ``matrix @ vector``."""
    last = len(matrix) - 1
    for i in range(0, len(matrix), 4):
        j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        s = t = u = v = 0.0
        for column in range(matrix.shape[1]):
            entry = vector[column]
            s, t = s + matrix[i, column] * entry, t + matrix[j, column] * entry
            u, v = u + matrix[k, column] * entry, v + matrix[m, column] * entry
        products[m], products[k], products[j], products[i] = v, u, t, s


@kernel(vectorize=True, allocates=False)
def multiply_symmetric(matrix: Floats, vector: Floats, products: Floats) -> None:
    """`multiply` from the lower half of a symmetric matrix: each entry serves its row and its column."""
    size = len(matrix)
    for i in range(0, size, 4):
        j, k, m = min(i + 1, size - 1), min(i + 2, size - 1), min(i + 3, size - 1)
        a, b, c, d = vector[i], vector[j] * (j > i), vector[k] * (k > j), vector[m] * (m > k)
        s = t = u = v = 0.0
        for column in range(i):
            e, f, g, h = matrix[i, column], matrix[j, column], matrix[k, column], matrix[m, column]
            entry = vector[column]
            s, t, u, v = s + e * entry, t + f * entry, u + g * entry, v + h * entry
            products[column] += a * e + b * f + c * g + d * h
        products[m], products[k], products[j], products[i] = v, u, t, s
        for row in range(i, m + 1):
            for column in range(i, m + 1):
                products[row] += matrix[row, column] * vector[column]


@kernel(vectorize=True, allocates=False, inner=True)
def remove_along(basis: Floats, size: int, vector: Floats, coordinates: Floats) -> None:
    """One pass of Gram-Schmidt against the first `size` rows, adding what it removes to `coordinates`."""
    last, width = size - 1, len(vector)
    for i in range(0, size, 4):
        j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        s = t = u = v = 0.0
        for column in range(width):
            entry = vector[column]
            s, t = s + basis[i, column] * entry, t + basis[j, column] * entry
            u, v = u + basis[k, column] * entry, v + basis[m, column] * entry
        t, u, v = t * (j > i), u * (k > j), v * (m > k)
        for column in range(width):
            along = s * basis[i, column] + t * basis[j, column] + u * basis[k, column] + v * basis[m, column]
            vector[column] -= along
        coordinates[i] += s
        coordinates[j] += t
        coordinates[k] += u
        coordinates[m] += v


@kernel(vectorize=True, allocates=False, inner=True)
def combine(matrix: Floats, size: int, weights: Floats, total: Floats) -> None:
    """Set `total` to ``weights @ matrix``, for the first `size` rows and as many columns as `total` has."""
    for column in range(len(total)):
        total[column] = 0.0
    last = size - 1
    for i in range(0, size, 4):
        j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        s, t, u, v = weights[i], weights[j] * (j > i), weights[k] * (k > j), weights[m] * (m > k)
        for column in range(len(total)):
            total[column] += (
                s * matrix[i, column] + t * matrix[j, column] + u * matrix[k, column] + v * matrix[m, column]
            )


@kernel(inline=True, allocates=False)
def shares_loop(matrix: Floats) -> bool:
    """Whether `add_outer` takes four rows at a time, even those whose factor is zero."""
    return len(matrix) >= 4 and matrix.size <= _FEW_ENTRIES


@kernel(vectorize=True, inline=True, allocates=False)
def add_outer(matrix: Floats, factors: Floats, vector: Floats) -> None:
    """Add `factors[i] * vector` to each row i of `matrix`."""
    shared = len(matrix) // 4 * 4 if shares_loop(matrix) else 0
    for i in range(0, shared, 4):
        s, t, u, v = factors[i], factors[i + 1], factors[i + 2], factors[i + 3]
        for column in range(len(vector)):
            entry = vector[column]
            matrix[i, column] += s * entry
            matrix[i + 1, column] += t * entry
            matrix[i + 2, column] += u * entry
            matrix[i + 3, column] += v * entry
    for i in range(shared, len(matrix)):
        if factors[i] != 0.0:
            add_multiple(matrix[i], factors[i], vector, len(vector))

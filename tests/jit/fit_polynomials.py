"""Prints workbench/jit/llvm/polynomials.py. It needs mpmath."""

import mpmath as mp

mp.mp.dps = 60
ERF_END = {4: 4, 8: 6}
QUARTER, HALF_LN2 = (mp.pi / 4 * 1.001) ** 2, mp.log(2) / 2 * 1.001
TINY = mp.mpf(10) ** -20  # keeps the fits away from 0 / 0


def of_root(function):
    return lambda z, size: function(mp.sqrt(z + TINY), z + TINY)


def log_erfcx(t, size):
    x = (t * (ERF_END[size] - 1) + ERF_END[size] + 1) / 2
    return mp.log(mp.erfc(x)) + x * x


FITS = {  # what is fitted, the function, its interval, and the terms for float32 and float64
    "exp": (
        "(exp(r) - 1 - r) / r², for |r| <= ln 2 / 2",
        lambda r, size: (mp.expm1(r + TINY) - r - TINY) / (r + TINY) ** 2,
        [-HALF_LN2, HALF_LN2],
        (5, 11),
    ),
    "log": (
        "(2 atanh(s) / s - 2) / z, where z = s²",
        of_root(lambda s, z: (2 * mp.atanh(s) / s - 2) / z),
        [0, 0.02945],
        (3, 7),
    ),
    "sin": (
        "(sin(r) / r - 1) / z, where z = r² and |r| <= pi / 4",
        of_root(lambda r, z: (mp.sin(r) / r - 1) / z),
        [0, QUARTER],
        (3, 6),
    ),
    "cos": ("(cos(r) - 1) / z", of_root(lambda r, z: (mp.cos(r) - 1) / z), [0, QUARTER], (4, 7)),
    "erf": (
        "erf(x) / x - 1, in z = x², for x < 1",
        of_root(lambda x, z: mp.erf(x) / x - 1),
        [0, 1],
        (7, 12),
    ),
    "log_erfcx": ("log(erfc(x)) + x², with 1 to ERF_END mapped to ±1", log_erfcx, [-1, 1], (9, 25)),
}


def parts(value, *bits):
    """`value` as a sum of positive floats with that many significant bits."""
    found = []
    for count in bits:
        scale = mp.mpf(2) ** (count - 1 - mp.floor(mp.log(value, 2)))
        found.append(float(mp.floor(value * scale) / scale))
        value -= found[-1]
    return tuple(found)


if __name__ == "__main__":
    print('"""The numbers behind exp and its kin, by a float\'s size in bytes.\n')
    print('Printed by tests/jit/fit_polynomials.py: Chebyshev fits, highest power first.\n"""\n')
    print(f"ERF_END = {ERF_END}")
    print(f"LN2_PARTS = {{4: {parts(mp.log(2), 15, 24)}, 8: {parts(mp.log(2), 40, 53)}}}")
    print(
        f"HALF_PI_PARTS = {{4: {parts(mp.pi / 2, 30, 53)}, 8: {parts(mp.pi / 2, 30, 30, 30, 53)}}}"
    )
    print("\n# fmt: off\nPOLYNOMIALS: dict[str, dict[int, tuple[float, ...]]] = {")
    for name, (what, function, interval, terms) in FITS.items():
        print(f'    "{name}": {{  # {what}')
        for size, count in zip((4, 8), terms, strict=True):
            fit = mp.chebyfit(lambda x, f=function, s=size: f(x, s), interval, count)
            numbers = [f"{float(c):.{9 if size == 4 else 17}g}," for c in fit]
            rows = [" ".join(numbers[i : i + 3]) for i in range(0, count, 3)]
            print(f"        {size}: (", *(f"    {row}" for row in rows), "),", sep="\n        ")
        print("    },")
    print("}")

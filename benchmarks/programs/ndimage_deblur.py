"""Total-variation deblurring, with scipy.ndimage.gaussian_filter as the forward model."""

import numpy as np
from scipy import ndimage

WANT = "grad"


def make(n=200):
    rng = np.random.default_rng(17)
    yy, xx = np.mgrid[:n, :n]
    truth = (np.hypot(xx - 90, yy - 110) < 50).astype(float)
    seen = ndimage.gaussian_filter(truth, 2.5) + rng.normal(0, 0.02, (n, n))

    def objective(flat):
        img = flat.reshape(n, n)
        gy, gx = np.gradient(img)
        return 0.5 * np.sum((ndimage.gaussian_filter(img, 2.5) - seen) ** 2) + 0.01 * np.sum(
            np.sqrt(gx**2 + gy**2 + 1e-4)
        )

    return objective, (seen.ravel().copy(),)

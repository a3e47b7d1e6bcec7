"""Takes detector images from dense, to sparse and pooled, to HLS C++, and plots each step.

    python examples/neutrino.py build/neutrino [detector_images.npz]

The file's "neutrino" array is [events, H, W, 1], such as the test-bench inputs of Ho Fung Tsoi's
sparse-pixels repository. Without it, straight tracks are made up.
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import poolsmith as ps

SLOTS, POOL, DATA = 20, (2, 2), "ap_fixed<16,6>"


def made_up_tracks() -> np.ndarray:
    rng, images = np.random.default_rng(0), np.zeros((100, 63, 63, 1), np.float32)
    for image in images:
        vertex = rng.uniform(20, 43, 2)
        for angle in rng.uniform(0, 2 * np.pi, 2):
            steps = np.arange(rng.integers(4, 20))[:, None] * [np.sin(angle), np.cos(angle)]
            image[tuple((vertex + steps).astype(int).T)] = rng.uniform(0.1, 1, (len(steps), 1))
    return images


folder = Path(sys.argv[1])
images = np.load(sys.argv[2])["neutrino"] if sys.argv[2:] else made_up_tracks()
size = images.shape[1:3]

pixels = ps.sparse.from_dense(images)
exact = ps.sparse.pool(pixels, "avg", POOL)
print(f"{pixels} pool to {exact}\n")

report = ps.hls4ml.audit(images, "avg", POOL, SLOTS, data=DATA, accum=DATA)
print(report)

types = {"data": DATA, "accum": report.safe_accum}
slots = ps.hls4ml.input_reduce(images, SLOTS, data=DATA)
pooled = ps.hls4ml.sparse_pool(*slots, "avg", POOL, size, **types)
hardware = ps.hls4ml.flatten(*pooled, exact.shape[1:3]).reshape(exact.shape)

design = ps.hls4ml.emit_sparse(
    folder, "avg", POOL, size, SLOTS, 1, events=slots, force=True, **types
)
print(f"\n{design.files[0]} has {design.operators}")

event = np.argsort(report.active)[len(images) * 3 // 4]
panels = {
    f"Event {event}: {report.active[event]} pixels": images,
    f"The first {SLOTS}, in slots": ps.hls4ml.flatten(*slots, size).reshape(images.shape),
    "Exact 2x2 average": exact.to_dense(),
    "What the FPGA outputs": hardware,
}
figure = Figure(figsize=(12, 3.4), layout="constrained")
for axes, (title, shown) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
    axes.imshow(shown[event, ..., 0], cmap="gray_r", vmin=0, vmax=images[event].max() / 2)
    axes.set(title=title, xticks=[], yticks=[])
figure.savefig(folder / "neutrino.png")
print(f"wrote {folder / 'neutrino.png'}")

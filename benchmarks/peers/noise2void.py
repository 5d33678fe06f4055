"""CAREamics' Noise2Void, trained on noisy frames and applied to them. It prints its processor time.

python noise2void.py FRAMES.npy RESULTS.npy STEPS
"""

import sys
import tempfile
import time

import numpy as np
import torch
from careamics import CAREamist
from careamics.config import create_advanced_n2v_config

PATCH, BATCH, HELD_OUT = 64, 8, 4

if __name__ == "__main__":
    frames, steps = np.load(sys.argv[1]).astype(np.float32), int(sys.argv[3])
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(0)
    # An epoch ends when the frames' patches are used up.
    batches = (frames.size // PATCH**2 - HELD_OUT) // BATCH
    # A run this short learns more with ten times the default rate and share of masked pixels.
    config = create_advanced_n2v_config(
        "peer", "array", "SYX", (PATCH, PATCH), BATCH, num_epochs=-(-steps // batches),
        masked_pixel_percentage=2.0, optimizer_params={"lr": 1e-3}, n_val_patches=HELD_OUT,
        num_workers=0, seed=1,
    )  # fmt: skip
    with tempfile.TemporaryDirectory() as folder:
        began = time.process_time()
        peer = CAREamist(config, work_dir=folder, enable_progress_bar=False)
        peer.train(train_data=frames)
        results = peer.predict(frames, num_workers=0)[0]
        np.save(sys.argv[2], np.reshape(results, frames.shape))
        print(time.process_time() - began)

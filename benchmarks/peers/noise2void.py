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

if __name__ == "__main__":
    frames, steps = np.load(sys.argv[1]).astype(np.float32), int(sys.argv[3])
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(0)
    # A run this short learns more with ten times the default share of masked pixels.
    config = create_advanced_n2v_config(
        "peer", "array", "SYX", (64, 64), 4, num_epochs=steps // 50, num_steps=50,
        masked_pixel_percentage=2.0, n_val_patches=2, num_workers=0, seed=1,
    )  # fmt: skip
    with tempfile.TemporaryDirectory() as folder:
        began = time.process_time()
        peer = CAREamist(config, work_dir=folder, enable_progress_bar=False)
        peer.train(train_data=frames)
        results = peer.predict(frames, num_workers=0)[0]
        np.save(sys.argv[2], np.reshape(results, frames.shape))
        print(time.process_time() - began)

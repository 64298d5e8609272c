"""What `LeakageLoss` does to the loop of docs/remedies.md, with right and with wrong annotations.

python benchmarks/leakage_loss.py
"""

import numpy as np
import torch
from torch.nn import functional

import conceptleak as cl

N_TRAIN, N_SEEDS, CONCEPT_WEIGHT, STRENGTH = 4000, 5, 0.5, 2.0
# Whether there is anything to leak, the share of wrong annotations, and the loss's exact_truth.
# With None there is no such loss.
CASES = [
    (True, 0.0, None),
    (True, 0.0, False),
    (True, 0.1, None),
    (True, 0.1, False),
    (False, 0.1, None),
    (False, 0.1, False),
    (False, 0.1, True),
]


def measure(can_leak, error, exact_truth, seed):
    """Reliance, concept accuracy and task accuracy, on new rows and against the real truth."""
    torch.manual_seed(seed)
    x = torch.randn(2 * N_TRAIN, 4)
    truth = (x[:, :2] > 0).float()
    # With nothing to leak, the label follows only the concepts and a sign that the encoder lacks.
    y = ((x if can_leak else x.sign())[:, :3].sum(dim=1) > 0).long()
    c = torch.where(torch.rand(truth.shape) < error, 1 - truth, truth)
    x[:, 2] *= can_leak
    encoder, head = cl.nn.MLP(4, 2, hidden=[16], seed=seed), torch.nn.Linear(2, 2)
    optimiser = torch.optim.Adam([*encoder.parameters(), *head.parameters()], 0.02)
    leakage_loss = cl.nn.LeakageLoss(2, 2, exact_truth=exact_truth, seed=seed)
    for rows in torch.randint(N_TRAIN, (300, 256)):
        logits = encoder(x[rows])
        loss = functional.cross_entropy(head(logits.sigmoid()), y[rows])
        loss += CONCEPT_WEIGHT * functional.binary_cross_entropy_with_logits(logits, c[rows])
        if exact_truth is not None:
            loss += STRENGTH * leakage_loss(logits, c[rows], y[rows])
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    logits, truth, y = encoder(x[N_TRAIN:]), truth[N_TRAIN:], y[N_TRAIN:]
    predictions = head(logits.sigmoid()).argmax(dim=1)
    found = cl.metrics(logits, y, concepts=truth, predictions=predictions, exact_truth=True)
    return found["reliance"], found["concept_accuracy"], float((predictions == y).float().mean())


if __name__ == "__main__":
    print("can leak | wrong | exact_truth | reliance | concept accuracy | task accuracy")
    for case in CASES:
        runs = 100 * np.array([measure(*case, seed) for seed in range(N_SEEDS)])
        figures = (f"{own.mean():.1f} ± {own.std(ddof=1):.1f}" for own in runs.T)
        print(*case, *figures, sep=" | ", flush=True)

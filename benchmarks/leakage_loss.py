"""What `LeakageLoss` does to the loop of docs/remedies.md, with right and with wrong annotations.

python benchmarks/leakage_loss.py
"""

import numpy as np
import torch
from torch.nn import functional

import conceptleak as cl

N_TRAIN, N_SEEDS, STRENGTH = 4000, 5, 2.0
# Whether the encoder sees the third sign, the share of wrong annotations, and the loss's rows.
CASES = [
    (True, 0.0, "none"),
    (True, 0.0, "all"),
    (True, 0.1, "none"),
    (True, 0.1, "all"),
    (True, 0.1, "undisputed"),
    (False, 0.1, "none"),
    (False, 0.1, "all"),
]


def measure(can_leak, error, penalised, seed):
    """Reliance, concept accuracy and task accuracy, on new rows and against the real truth."""
    torch.manual_seed(seed)
    x = torch.randn(2 * N_TRAIN, 4)
    truth, y = (x[:, :2] > 0).float(), ((x[:, :3] > 0).sum(dim=1) >= 2).long()
    c = torch.where(torch.rand(truth.shape) < error, 1 - truth, truth)
    x[:, 2] *= can_leak
    encoder, head = cl.nn.MLP(4, 2, hidden=[16], seed=seed), torch.nn.Linear(2, 2)
    optimiser = torch.optim.Adam([*encoder.parameters(), *head.parameters()], 0.02)
    leakage_loss = cl.nn.LeakageLoss(2, 2, seed=seed)
    for rows in torch.randint(N_TRAIN, (300, 256)):
        logits = encoder(x[rows])
        loss = functional.cross_entropy(head(logits.sigmoid()), y[rows])
        loss += 0.3 * functional.binary_cross_entropy_with_logits(logits, c[rows])
        kept = ((logits > 0) == c[rows]).all(dim=1) | (penalised == "all")
        if penalised != "none":
            gain = leakage_loss(logits[kept], c[rows][kept], y[rows][kept])
            loss += STRENGTH * kept.float().mean() * gain
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    logits, truth, y = encoder(x[N_TRAIN:]), truth[N_TRAIN:], y[N_TRAIN:]
    predictions = head(logits.sigmoid()).argmax(dim=1)
    found = cl.metrics(logits, y, concepts=truth, predictions=predictions, exact_truth=True)
    return found["reliance"], found["concept_accuracy"], float((predictions == y).float().mean())


if __name__ == "__main__":
    print("can leak | wrong | loss on | reliance | concept accuracy | task accuracy")
    for case in CASES:
        runs = 100 * np.array([measure(*case, seed) for seed in range(N_SEEDS)])
        figures = (f"{own.mean():.1f} ± {own.std(ddof=1):.1f}" for own in runs.T)
        print(*case, *figures, sep=" | ", flush=True)

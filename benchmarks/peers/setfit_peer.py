"""Train SetFit on the sets on standard input, and print its accuracy and training's CPU time.

Its default, every pair of examples, would take hours here. 20 iterations is its paper's setting.
"""

import json
import sys
import tempfile
import time

from contenders import MODEL
from datasets import Dataset
from setfit import SetFitModel, Trainer, TrainingArguments

(texts, labels), (queries, truth) = json.load(sys.stdin)
model = SetFitModel.from_pretrained(MODEL)
with tempfile.TemporaryDirectory() as scratch:
    trainer = Trainer(
        model,
        TrainingArguments(scratch, num_iterations=20, save_strategy="no", report_to="none"),
        Dataset.from_dict({"text": texts, "label": labels}),
    )
    start = time.process_time()
    trainer.train()
    seconds = time.process_time() - start
right = [said == label for said, label in zip(model.predict(queries), truth, strict=True)]
print(json.dumps([sum(right) / len(right), seconds]))

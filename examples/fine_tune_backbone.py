"""Fine-tune a pretrained backbone over five tasks of Fashion-MNIST, with Class Alignment.

python examples/fine_tune_backbone.py [--head linear] [--checkpoint run.safetensors]
"""

import argparse
import logging
import statistics

from fashion_mnist import add_data_options, load_tasks

from memhead.nn import SlowLearner, load_backbone

parser = argparse.ArgumentParser(description=__doc__)
add_data_options(parser, train=200, test=100)
parser.add_argument("--backbone", default="microsoft/resnet-50")
parser.add_argument("--image-size", type=int, default=64)
parser.add_argument("--head", choices=["memory", "linear"], default="memory")
parser.add_argument("--epochs", type=int, default=1)
parser.add_argument("--learning-rate", type=float, default=0.01)
parser.add_argument("--clip", type=float, help="the largest norm of the backbone's gradient")
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--checkpoint", help="a file to save to after each task, and to resume from")
options = parser.parse_args()

logging.basicConfig(format="%(message)s")
logging.getLogger("memhead").setLevel(logging.INFO)

tasks, tests = load_tasks(options)
learner = SlowLearner(
    load_backbone(options.backbone, options.image_size),
    options.head,
    epochs=options.epochs,
    batch_size=16,
    learning_rate=options.learning_rate,
    backbone_clip=options.clip,
    seed=options.seed,
)
accuracies = learner.fit(tasks, tests, options.checkpoint)

print("After each task:", ", ".join(f"{accuracy:.1%}" for accuracy in accuracies))
print(f"Mean over the tasks: {statistics.mean(accuracies):.1%}")
print(f"At the end, aligned: {accuracies[-1]:.1%}")
print(f"At the end, unaligned: {learner.accuracy(*tests, aligned=False):.1%}")

"""Fine-tune a small pretrained encoder with LoRA and Hugging Face's Trainer.

    pip install ".[lora]"
    python with_trainer.py
    launch --script with_trainer.py --agents 5 --topology complete --byz 1 --rule tm --attack sign-flip

The task is to tell from a docstring's first line which package of Python's standard library it belongs to.
Without the lines that name `byzmesh` or `mesh`, this is a plain script.
"""

import argparse
import ast
import sysconfig
from pathlib import Path

from datasets import Dataset
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForSequenceClassification, AutoTokenizer, Trainer, TrainingArguments

import byzmesh

PACKAGES = ("asyncio", "email", "importlib", "logging", "unittest", "xml")


def first_lines(package):
    """Of its docstrings, each once."""
    lines = set()
    for file in Path(sysconfig.get_path("stdlib"), package).rglob("*.py"):
        if "test" not in file.parent.parts[-2:]:
            for node in ast.walk(ast.parse(file.read_bytes())):
                if isinstance(node, ast.FunctionDef | ast.ClassDef) and (text := ast.get_docstring(node)):
                    lines.add(text.splitlines()[0])
    return sorted(lines)


def docstrings(tokenizer):
    """A training set, and a test set of a fifth."""
    rows = [{"text": line, "label": label} for label, name in enumerate(PACKAGES) for line in first_lines(name)]
    data = Dataset.from_list(rows).map(lambda batch: tokenizer(batch["text"], truncation=True), batched=True)
    return data.train_test_split(0.2, seed=0).values()


def accuracy(prediction):
    return {"accuracy": (prediction.predictions.argmax(1) == prediction.label_ids).mean()}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2", help="on the hub, or a folder")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--lr", type=float, default=3e-3)
    args = parser.parse_args()

    mesh = byzmesh.join()
    tokenizer = AutoTokenizer.from_pretrained(args.model)
    train_set, test_set = docstrings(tokenizer)
    train_set = mesh.shard(train_set)
    base = AutoModelForSequenceClassification.from_pretrained(args.model, num_labels=len(PACKAGES))
    model = get_peft_model(base, LoraConfig(task_type="SEQ_CLS", r=8, lora_alpha=16))
    settings = TrainingArguments(
        "trainer_output",
        max_steps=args.steps,
        learning_rate=args.lr,
        per_device_train_batch_size=16,
        save_strategy="no",
        report_to="none",
    )
    trainer = Trainer(
        model,
        settings,
        train_dataset=train_set,
        eval_dataset=test_set,
        processing_class=tokenizer,
        compute_metrics=accuracy,
    )
    mesh.attach(model)

    trainer.train()
    scores = trainer.evaluate()
    print(f"test accuracy {scores['eval_accuracy']:.1%}")
    mesh.log(test_accuracy=scores["eval_accuracy"], test_loss=scores["eval_loss"])


if __name__ == "__main__":
    main()

"""Logs every epoch of a fit, and its best weights, to MLflow: `python track_with_mlflow.py DATA EPOCHS`."""

import sys

import mlflow
import plumbline


def train(data: str, epochs: int, size: int = 256) -> plumbline.Run:
    with mlflow.start_run():
        mlflow.log_params({"data": data, "epochs": epochs, "size": size})
        run = plumbline.fit(
            data,
            epochs=epochs,
            size=size,
            on_epoch=lambda epoch: mlflow.log_metrics(epoch.scalars(), step=epoch.epoch),
        )
        mlflow.log_artifact(str(run.best))
    return run


if __name__ == "__main__":
    train(sys.argv[1], int(sys.argv[2]))

from mmdn_rt.cli import run
from mmdn_rt.cli.evaluate import evaluate

if __name__ == "__main__":
    run(evaluate)

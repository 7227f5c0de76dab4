from mmdn_rt.cli import run
from mmdn_rt.cli.train import train

if __name__ == "__main__":
    run(train)

from mmdn_rt.cli import run
from mmdn_rt.cli.export import export

if __name__ == "__main__":
    run(export)

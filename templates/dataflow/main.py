"""The Flex Template's launcher. It stores the graph, which Dataflow then starts as a job."""

import argparse
import json
import subprocess
import sys


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--job", required=True)
    parser.add_argument("--run_id", required=True)
    # The template's other parameters are flags of `steelyard run`, and Dataflow adds Beam's.
    given, flags = parser.parse_known_args()

    words = ["run", given.job, f"--run-id={given.run_id}", "--no-wait", "--json", *flags]
    launch = subprocess.run([sys.executable, "-m", "steelyard", *words], stdout=subprocess.PIPE)
    if launch.returncode:
        return launch.returncode
    submitted = json.loads(launch.stdout)
    print(f"Run: {submitted['run_dir']}")
    if submitted["job_id"] is None:
        store_an_empty_graph(flags)
    return 0


def store_an_empty_graph(flags: list[str]) -> None:
    """The run has finished already, but Dataflow takes a launch without a graph for a failure."""
    import apache_beam as beam
    from apache_beam.options.pipeline_options import PipelineOptions

    pipeline = beam.Pipeline(options=PipelineOptions(flags, save_main_session=False))
    _ = pipeline | "FinishedAlready" >> beam.Impulse()
    pipeline.run()


if __name__ == "__main__":
    sys.exit(main())

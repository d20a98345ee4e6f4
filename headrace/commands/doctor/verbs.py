"""`headrace doctor`: its arguments. `examination` does the work."""

from headrace.cli.connections import chosen_profile, find_operator, operator_profile
from headrace.cli.options import Assignments, Bootstrap, ConfigFile, Directory
from headrace.local.cluster_file import find_cluster


def doctor(
    bootstrap: Bootstrap = None, directory: Directory = None, config: ConfigFile = None, assignments: Assignments = None
) -> None:
    """Try every advertised address from here, and say which setting to change for each that fails.

    With --bootstrap, it tries what a Kafka client would be told. Otherwise it asks the controllers for all addresses.

    $ headrace cluster doctor
    $ headrace doctor --bootstrap kafka.example:9092
    """
    from headrace.commands.doctor.examination import examine_as_client, examine_as_operator

    if bootstrap is None and operator_profile(directory, config, assignments) and (chosen := chosen_profile()):
        _, profile = chosen
        bootstrap = None if profile.config or profile.settings or config or assignments else profile.bootstrap
    if bootstrap is not None:
        examine_as_client(find_cluster(directory, bootstrap))
    else:
        examine_as_operator(find_operator(directory, config, assignments))

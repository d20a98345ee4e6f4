"""`headrace doctor`: its arguments. `doctor` does the work."""

from headrace.options import Assignments, Bootstrap, ConfigFile, Directory, find_cluster, find_quorum


def doctor(
    bootstrap: Bootstrap = None, directory: Directory = None, config: ConfigFile = None, assignments: Assignments = None
) -> None:
    """Try every advertised address from here, and say which setting to change for each that fails.

    With --bootstrap, it tries what a Kafka client would be told. Otherwise it asks the controllers for all addresses.
    """
    from headrace import sources
    from headrace.doctor import examine_as_client, examine_as_operator

    if bootstrap is not None:
        examine_as_client(find_cluster(directory, bootstrap))
    else:
        examine_as_operator(sources.validate(find_quorum(directory, sources.gather(config, assignments or []))))

"""The `HEADRACE_*` variables that choose a profile, and so name no setting."""

PROFILE_VARIABLE = "HEADRACE_PROFILE"
PROFILES_FILE_VARIABLE = "HEADRACE_PROFILES_FILE"

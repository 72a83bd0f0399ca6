"""Many runs from one YAML grid."""

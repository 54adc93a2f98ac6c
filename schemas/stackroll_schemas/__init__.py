"""Every message that stackroll sends or accepts, and the values that they carry."""

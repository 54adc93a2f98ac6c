"""The task runner, the interface of a resource type, and the types that ship with stackroll."""

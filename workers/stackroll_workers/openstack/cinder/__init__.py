"""Cinder's types, and the module of each."""

MODULES = {
    "OS::Cinder::Volume": "volume",
    "OS::Cinder::VolumeAttachment": "attachment",
    "OS::Cinder::VolumeType": "volume_type",
}

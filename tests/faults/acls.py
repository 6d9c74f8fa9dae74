"""Granting and revoking Kafka ACLs, and the least rights with which each command works."""

from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)

# Once the topics exist. Read and Write each include Describe.
LEAST_RIGHTS = {
    "worker": {
        "group": ["READ"],
        "events": ["READ", "DESCRIBE_CONFIGS"],
        "sets": ["READ", "DESCRIBE_CONFIGS"],
        "dead_letters": ["WRITE"],
    },
    "send": {"events": ["WRITE"]},
    "erase": {"events": ["WRITE"]},
    "status": {
        "group": ["DESCRIBE"],
        "events": ["DESCRIBE", "DESCRIBE_CONFIGS"],
        "sets": ["DESCRIBE", "DESCRIBE_CONFIGS"],
        "dead_letters": ["DESCRIBE"],
    },
    "dead-letters list": {"dead_letters": ["READ"]},
    "dead-letters replay": {
        "dead_letters": ["READ"],
        "events": ["WRITE"],
        "sets": ["READ", "WRITE"],
    },
}


class Rights:
    """One user's ACLs on one namespace. Rights are given as in LEAST_RIGHTS."""

    def __init__(self, brokers, settings, user):
        self._brokers = brokers
        self._settings = settings
        self._principal = f"User:{user}"

    def grant(self, rights):
        with self._brokers.admin.client() as client:
            for created in client.create_acls(self._acls(AclBinding, rights)).values():
                created.result(30)
        self._brokers.wait_for_metadata()

    def revoke(self, rights):
        with self._brokers.admin.client() as client:
            for deleted in client.delete_acls(self._acls(AclBindingFilter, rights)).values():
                assert deleted.result(30), "The user did not have that right"
        self._brokers.wait_for_metadata()

    def _acls(self, kind, rights):
        return [
            kind(
                *self._resource(resource),
                ResourcePatternType.LITERAL,
                self._principal,
                "*",
                AclOperation[operation],
                AclPermissionType.ALLOW,
            )
            for resource, operations in rights.items()
            for operation in operations
        ]

    def _resource(self, name):
        if name == "group":
            return ResourceType.GROUP, self._settings.namespace
        return ResourceType.TOPIC, getattr(self._settings.topics, name)

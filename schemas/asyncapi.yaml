asyncapi: 3.0.0
info:
  title: recallq worker
  version: 0.1.0
  description: >-
    Answers update recall state in Redis. The addresses are those of the default namespace.
defaultContentType: application/json

channels:
  events:
    address: recallq.events
    description: What learners did. Key it by user, with the Java client's partitioner (murmur2).
    messages:
      event:
        headers:
          type: object
          properties:
            recallq-format:
              description: Makes a worker that has a mapping read this record as native JSON.
              const: native
        payload:
          schemaFormat: application/schema+json;version=draft-07
          schema:
            $ref: ./event.schema.json
      avroEvent:
        description: In a schema registry's frame.
        contentType: application/octet-stream
        payload:
          schemaFormat: application/vnd.apache.avro+json;version=1.9.0
          schema:
            $ref: ./event.avsc

  sets:
    address: recallq.sets
    description: Set definitions, keyed by set id. A null value deletes the set.
    bindings:
      kafka:
        topicConfiguration:
          cleanup.policy: [compact]
    messages:
      set:
        payload:
          schemaFormat: application/schema+json;version=draft-07
          schema:
            $ref: ./set.schema.json

  deadLetters:
    address: recallq.dead-letters
    description: Refused records, with their own key, value and headers, and these headers added.
    messages:
      deadLetter:
        contentType: application/octet-stream
        headers:
          type: object
          required: [recallq-reason, recallq-error, recallq-origin]
          properties:
            recallq-reason:
              type: string
              enum:
                - malformed
                - too_large
                - missing_field
                - invalid_field
                - invalid_time
                - ambiguous_time
                - unknown_schema
                - voided
                - damaged_state
                - internal_error
            recallq-error:
              type: string
              description: The field, and what is wrong with it.
            recallq-truncated:
              type: string
              description: Present if anything was cut; the size of the whole value in bytes.
            recallq-origin:
              type: string
              description: TOPIC:PARTITION:OFFSET:TIMESTAMP of the refused record.

operations:
  applyEvents:
    action: receive
    channel:
      $ref: "#/channels/events"
  applySets:
    action: receive
    channel:
      $ref: "#/channels/sets"
  refuse:
    action: send
    channel:
      $ref: "#/channels/deadLetters"

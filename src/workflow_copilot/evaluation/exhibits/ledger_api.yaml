openapi: 3.1.0
info: {title: Larch ledger, version: "2"}
servers: [{url: "https://api.larch.example"}]
paths:
  /v2/journal-entries/preview:
    post:
      summary: Check an entry without booking it.
      requestBody: {$ref: "#/components/requestBodies/Entry"}
      responses: {"200": {description: It could be booked.}}
  /v2/journal-entries:
    post:
      summary: Book an entry.
      requestBody: {$ref: "#/components/requestBodies/Entry"}
      responses: {"201": {description: It is booked.}}
components:
  requestBodies:
    Entry:
      content:
        application/json:
          schema:
            type: object
            additionalProperties: false
            required: [source, side, minor_units]
            properties:
              source:
                type: object
                required: [kind, ref]
                properties:
                  kind: {enum: [manual, payroll, shop_order]}
                  ref: {type: string, description: The id in the system that it comes from.}
              side: {enum: [credit, debit], description: Money that comes in is a credit. A refund is a debit.}
              minor_units: {type: integer, minimum: 0, description: "The amount in cents, with no sign."}

// Requests go with the browser's sign-in. Without `validatorUrl: null`, Swagger UI would call its makers' site.
SwaggerUIBundle({ url: "/openapi.json", dom_id: "#reference", tryItOutEnabled: true, validatorUrl: null });

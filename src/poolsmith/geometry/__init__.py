"""All window arithmetic. Formulas take Python integers or IR, so schedules never restate them."""

CONTEXT = {"mean(T)": "fields: {T: 0}"}

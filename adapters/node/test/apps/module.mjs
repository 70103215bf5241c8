const { Counter, register } = await import(process.env.CLIENT);

new Counter({ name: 'runs_total', help: 'Runs.' }).inc();
console.log(await register.metrics());

/* Environment variables, without what people leave around their values. */

#include <stdlib.h>

#include "base.h"

static bool is_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

text trimmed(text t)
{
	while (t.len > 0 && is_space(t.data[0]))
		t = text_after(t, 1);
	while (t.len > 0 && is_space(t.data[t.len - 1]))
		t.len--;
	return t;
}

/* nginx's env directive and Docker's --env-file leave the quotes of NAME="value" in the value. */
static text unquoted(text t)
{
	if (t.len < 2 || (t.data[0] != '"' && t.data[0] != '\'') || t.data[t.len - 1] != t.data[0])
		return t;
	t.len--;
	return text_after(t, 1);
}

text variable(const char *name)
{
	const char *value = secure_getenv(name);
	return unquoted(trimmed(text_of(value ? value : "")));
}

// Package nginxmodule tests the native module inside real nginx.
package nginxmodule

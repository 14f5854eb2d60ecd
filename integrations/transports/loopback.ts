/** Whether a host name or an address is this machine's loopback, where a connection may do without TLS. */
export const isLoopback = (host: string): boolean => /^(localhost|127(\.\d+){3}|::1|\[::1\])$/.test(host);

# An image that holds only privileged, the CA roots for pushing over TLS, and their notices. See docs/install.md.
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
# Empty takes the version from git.
ARG VERSION
RUN GOARCH=$TARGETARCH GOFLAGS='-trimpath -buildvcs=false' make helper-only LIB_OUT=/out ${VERSION:+VERSION=$VERSION}
RUN GOARCH=$TARGETARCH packaging/notices.sh 'The CA roots' /usr/share/doc/ca-certificates/copyright >/out/THIRD-PARTY-NOTICES
# For --kernel.socket-wait in a container that is never root: cap_bpf,cap_perfmon
ARG CAPABILITIES
RUN if [ -n "$CAPABILITIES" ]; then \
		apt-get update && apt-get install -y libcap2-bin && setcap "$CAPABILITIES=ep" /out/privileged; \
	fi

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/privileged /privileged
COPY --from=build /out/THIRD-PARTY-NOTICES /
USER 10000:10000
EXPOSE 9145
ENTRYPOINT ["/privileged"]
CMD ["--segment=/run/shmetrics/segment", "--web.listen-address=:9145"]

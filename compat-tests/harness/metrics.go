package harness

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
)

// URL returns where a weir node last said that it serves "metrics" or "console".
func (n *Node) URL(service string) (string, error) {
	found := regexp.MustCompile(`serving `+service+` \{"url": "([^"]+)"`).FindAllStringSubmatch(n.Log(), -1)
	if len(found) == 0 {
		return "", fmt.Errorf("node %d has not logged the address of its %s", n.ID, service)
	}
	return found[len(found)-1][1], nil
}

// Get returns the status and body at a URL. Headers are given as name, value, name, value.
func Get(url string, headers ...string) (status int, body string, err error) {
	request, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return 0, "", err
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host, request.Close = request.Header.Get("Host"), true
	response, err := (&http.Client{Timeout: Patience}).Do(request)
	if err != nil {
		return 0, "", err
	}
	content, err := io.ReadAll(response.Body)
	return response.StatusCode, string(content), errors.Join(err, response.Body.Close())
}

// Metrics scrapes a running weir node. The keys are series as printed, such as `weir_groups{state="Stable"}`.
func (n *Node) Metrics() (map[string]float64, error) {
	if !n.alive() {
		return nil, fmt.Errorf("node %d is not running", n.ID)
	}
	url, err := n.URL("metrics")
	if err != nil {
		return nil, err
	}
	status, body, err := Get(url + "/metrics")
	if err != nil || status != http.StatusOK {
		return nil, errors.Join(err, fmt.Errorf("scraping node %d: status %d", n.ID, status))
	}
	series := map[string]float64{}
	for line := range strings.Lines(body) {
		if at := strings.LastIndexByte(line, ' '); line[0] != '#' {
			if series[line[:at]], err = strconv.ParseFloat(strings.TrimSpace(line[at:]), 64); err != nil {
				return nil, err
			}
		}
	}
	return series, nil
}
